package dubbo.api;

/** A checked exception with a field of its own. */
public class OrderException extends Exception {
    private static final long serialVersionUID = 1;

    public final int code;

    public OrderException(String message, int code, Throwable cause) {
        super(message, cause);
        this.code = code;
    }
}

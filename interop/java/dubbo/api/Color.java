package dubbo.api;

/** An enum. A constant with a body is an instance of a subclass. */
public enum Color {
    RED,
    DARK_BLUE { }
}

package dubbo.api;

import java.util.Map;

/** What the bridge delivers to. */
public interface Billing {
    void charge(byte[] body, Map<String, String> properties);

    Item book(Item item);

    void mourn(String deadLetter);
}

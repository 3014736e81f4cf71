package dubbo.api;

import java.util.Map;

/** The service that the bridge exports. */
public interface Publisher {
    String publish(String topic, byte[] body);

    String publish(String topic, byte[] body, Map<String, String> properties);
}

package registry;

/** The service that registry-peer exports and calls. */
public interface Greeter {
    /** Who answers. The key is there to be hashed. */
    String name(String key, int afterMillis);
}

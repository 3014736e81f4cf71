package dubbo.api;

/** A parent interface. */
public interface Named {
    /** Who answers, and the trace id that reached it. */
    String name();
}

package dubbo.api;

/** Shows what surrounds a call. Implemented by JavaProbe, and in Rust by interop/dubbo-peer. */
public interface Probe {
    /** Waits to be released. A relay waits only so long, and then answers "timed out". */
    String hold(int millis);

    /** How many calls are being held. */
    int held();

    void release();

    /** Sends back the attachments whose keys begin with "probe". */
    void reflect();

    /** Throws an unchecked exception. */
    void crash();

    /** Shuts the provider down gracefully, and releases what it holds a second later. */
    void stop();
}

package dubbo;

import java.util.function.Consumer;
import org.apache.dubbo.config.ApplicationConfig;
import org.apache.dubbo.config.ProtocolConfig;
import org.apache.dubbo.config.ReferenceConfig;
import org.apache.dubbo.config.RegistryConfig;
import org.apache.dubbo.config.ServiceConfig;

/** Exports and refers with no registry, through the API that releases 2.7 to 3.3 share. */
@SuppressWarnings("deprecation")
final class Dubbo {
    /** Either "dubbo" or "tri". */
    static final String SCHEME = System.getProperty("interop.protocol", "dubbo");

    private static final ApplicationConfig APPLICATION = new ApplicationConfig("java-peer");
    private static final RegistryConfig NO_REGISTRY = new RegistryConfig("N/A");
    private static final ProtocolConfig PROTOCOL = new ProtocolConfig(SCHEME);

    static {
        APPLICATION.setQosEnable(false);
    }

    private Dubbo() { }

    /** Every service of a JVM shares one port. */
    static <T> void export(int port, Class<T> api, T implementation, String version) {
        PROTOCOL.setPort(port);
        ServiceConfig<T> service = new ServiceConfig<>();
        service.setApplication(APPLICATION);
        service.setRegistry(NO_REGISTRY);
        service.setProtocol(PROTOCOL);
        service.setInterface(api);
        service.setRef(implementation);
        service.setVersion(version);
        service.export();
    }

    static <T> T refer(int port, Class<?> api, Consumer<ReferenceConfig<T>> adjust) {
        ReferenceConfig<T> reference = new ReferenceConfig<>();
        reference.setApplication(APPLICATION);
        reference.setInterface(api.getName());
        // Given 127.0.0.1 or localhost, Java would dial the machine's network address.
        reference.setUrl(SCHEME + "://[::ffff:127.0.0.1]:" + port);
        reference.setTimeout(60_000); // The machine may be busy.
        adjust.accept(reference);
        return reference.get();
    }
}

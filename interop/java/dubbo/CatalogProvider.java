package dubbo;

import com.example.catalog.CatalogProviderApi;
import com.example.catalog.CustomerCommandApi;
import java.nio.charset.StandardCharsets;

/** The dubbo-provider example in Java, at Dubbo's defaults. Argument: PORT. */
public final class CatalogProvider implements CatalogProviderApi, CustomerCommandApi {
    public static void main(String[] arguments) throws InterruptedException {
        int port = Integer.parseInt(arguments[0]);
        Dubbo.export(port, CatalogProviderApi.class, new CatalogProvider(), null);
        Dubbo.export(port, CustomerCommandApi.class, new CatalogProvider(), null);
        System.out.println("the Java provider is ready");
        Thread.currentThread().join();
    }

    @Override
    public byte[] nestedCatalogJson() {
        return "{\"from\":\"java\"}".getBytes(StandardCharsets.UTF_8);
    }

    @Override
    public byte[] createCustomer(byte[] commandJson) {
        return commandJson;
    }

    @Override
    public byte[] patchCustomer(long customerId, byte[] commandJson) {
        return commandJson;
    }
}

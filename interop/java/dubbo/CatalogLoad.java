package dubbo;

import com.example.catalog.CustomerCommandApi;
import harness.Check;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.dubbo.rpc.RpcContext;

/** Measures Java's consumer, as "rocketmq bench dubbo" measures ours. Arguments: PORT IN_FLIGHT WARM_UPS. */
public final class CatalogLoad {
    private static final Duration RUN = Duration.ofMillis(1500);

    private CatalogLoad() { }

    public static void main(String[] arguments) throws Exception {
        int port = Integer.parseInt(arguments[0]);
        CustomerCommandApi customers =
            Dubbo.refer(port, CustomerCommandApi.class, reference -> reference.setAsync(true));
        double[] rates = new double[3];
        for (int round = -Integer.parseInt(arguments[2]); round < rates.length; round++) {
            Thread.sleep(1000); // On one core the compiler works only in the pauses.
            rates[Math.max(round, 0)] = callsPerCpuSecond(customers, Integer.parseInt(arguments[1]));
        }
        Arrays.sort(rates);
        String peakKib = Files.readString(Path.of("/proc/self/status")).split("VmHWM:\\s+")[1].split(" ")[0];
        System.out.println("result " + Math.round(rates[1]) + " " + peakKib);
        Runtime.getRuntime().halt(0);
    }

    @SuppressWarnings("deprecation")
    private static double callsPerCpuSecond(CustomerCommandApi customers, int inFlight) throws Exception {
        byte[] body = new Samples(1).bytes(1024);
        Semaphore window = new Semaphore(inFlight);
        AtomicReference<Object> failure = new AtomicReference<>();
        Duration before = cpuTime();
        long calls = 0;
        for (long end = System.nanoTime() + RUN.toNanos(); System.nanoTime() < end; calls++) {
            window.acquire();
            customers.createCustomer(body);
            CompletableFuture<byte[]> reply = RpcContext.getContext().getCompletableFuture();
            reply.whenComplete((bytes, thrown) -> {
                if (!Arrays.equals(body, bytes)) {
                    failure.set(thrown == null ? "a wrong reply" : thrown);
                }
                window.release();
            });
        }
        window.acquire(inFlight);
        Check.equal(null, failure.get());
        return calls * 1e9 / cpuTime().minus(before).toNanos();
    }

    private static Duration cpuTime() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow();
    }
}

package registry;

import harness.Check;
import harness.Suite;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import org.apache.dubbo.common.Version;
import org.apache.dubbo.config.ReferenceConfig;
import org.apache.dubbo.config.ServiceConfig;
import org.apache.dubbo.config.bootstrap.DubboBootstrap;
import org.apache.dubbo.rpc.RpcException;

/**
 * The Java side of the suites with a registry. Its settings come from system properties.
 * Arguments: "provide GROUP NAME", "load GROUP" or "cases OWNERS_FILE".
 */
public final class Peer {
    private static final int CALLERS = 4;

    private Peer() { }

    public static void main(String[] arguments) throws Exception {
        switch (arguments[0]) {
            case "provide" -> provide(arguments[1], arguments[2]);
            case "load" -> load(refer(arguments[1], null));
            default -> cases(Path.of(arguments[1]));
        }
        Thread.currentThread().join();
    }

    private static void provide(String group, String name) {
        ServiceConfig<Greeter> service = new ServiceConfig<>();
        service.setInterface(Greeter.class);
        service.setGroup(group);
        service.setRef((key, afterMillis) -> {
            LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(afterMillis));
            return name;
        });
        DubboBootstrap.getInstance().service(service).start();
        System.out.println("the Java provider is ready");
    }

    private static synchronized Greeter refer(String group, String loadBalance) {
        ReferenceConfig<Greeter> reference = new ReferenceConfig<>();
        reference.setInterface(Greeter.class);
        reference.setGroup(group);
        reference.setLoadbalance(loadBalance);
        return reference.get();
    }

    private static void load(Greeter greeter) {
        Set<String> outcomes = ConcurrentHashMap.newKeySet();
        Runnable caller = () -> {
            while (true) {
                String outcome;
                try {
                    outcome = "answered by " + greeter.name("", 20);
                } catch (RpcException failure) {
                    outcome = "failed: " + failure.getMessage();
                    LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(20));
                }
                if (outcomes.add(outcome)) {
                    System.out.println(outcome);
                }
            }
        };
        IntStream.range(0, CALLERS).forEach(each -> new Thread(caller).start());
    }

    private static List<String> answers(Greeter greeter) {
        return IntStream.range(0, 40).mapToObj(key -> greeter.name("key-" + key, 0)).toList();
    }

    private static void cases(Path owners) throws InterruptedException {
        Suite suite = new Suite("Dubbo " + Version.getVersion());
        List<String> kinds = List.of("all", "interface", "instance", "triple");
        // Release 2.7 sees only the first two. Each of our providers is named after its group.
        for (String group : Version.getVersion().startsWith("2.") ? kinds.subList(0, 2) : kinds) {
            suite.test("finds our provider `" + group + "`, with its token and its timeout", () ->
                Check.equal("rust-" + group, refer("rust-" + group, null).name("", 1500)));
        }
        suite.test("spreads its calls over a Java and a Rust instance", () ->
            Check.equal(Set.of("java-all", "rust-mixed"), Set.copyOf(answers(refer("all", null)))));
        suite.test("hashes keys to both", () -> {
            List<String> answers = answers(refer("all", "consistenthash"));
            Check.equal(2, Set.copyOf(answers).size());
            Files.write(owners, answers);
        });
        suite.run(1);
    }
}

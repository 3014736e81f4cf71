package dubbo;

import dubbo.api.Mirror;
import dubbo.api.Probe;
import harness.Check;
import harness.Suite;
import java.util.concurrent.Future;
import org.apache.dubbo.common.Version;
import org.apache.dubbo.rpc.RpcContext;
import org.apache.dubbo.rpc.RpcException;
import org.apache.dubbo.rpc.service.GenericService;

/**
 * Calls both ways over Triple between Apache Dubbo and interop/dubbo-peer, whose provider it stops.
 * Arguments: RUST_PORT JAVA_PORT ROCKETMQ. If Java is set to compress, only that is tested.
 */
public final class TripleMain {
    private static final int LONG_MILLIS = 60_000;

    private final int rust;

    private TripleMain(int rust) {
        this.rust = rust;
    }

    public static void main(String[] arguments) throws Exception {
        TripleMain cases = new TripleMain(Integer.parseInt(arguments[0]));
        Suite suite = new Suite("Triple " + Version.getVersion());
        String compressor = System.getenv("DUBBO_RPC_TRI_COMPRESSOR");
        if (compressor == null) {
            cases.addTo(suite, Integer.parseInt(arguments[1]), arguments[2]);
        } else {
            suite.test("our provider expands " + compressor, () -> cases.compression(compressor));
        }
        suite.run(1);
    }

    private void addTo(Suite suite, int java, String rocketmq) {
        Dubbo.export(java, Mirror.class, new JavaMirror(), null);
        Dubbo.export(java, Probe.class, new JavaProbe(), null);
        Probe ours = probe(null, LONG_MILLIS);
        Probe relay = probe("demux", LONG_MILLIS);

        new MirrorCases(Main.mirror(rust, null), "rust").addTo(suite, "our provider");
        new MirrorCases(Main.mirror(rust, "demux"), "java").addTo(suite, "our consumer");
        new CommandCases(rocketmq, java, "status 60").addTo(suite, "rocketmq dubbo call on Java");
        GenericService generic = Dubbo.refer(rust, Mirror.class, reference -> reference.setGeneric("true"));
        suite.smoke("our provider answers generic calls", () -> Main.genericCalls(generic));
        suite.smoke("our provider says which groups it has", () -> Check.contains(
            Check.fails(RpcException.class, probe("missing", LONG_MILLIS)::held).getMessage(),
            "There is: dubbo.api.Probe; blocking/dubbo.api.Probe"));
        suite.smoke("our provider throws an unchecked exception", () -> crashes(ours));
        suite.smoke("our consumer catches an unchecked exception", () -> crashes(relay));
        suite.smoke("our provider carries attachments both ways", () -> attachments(ours));
        suite.smoke("our consumer carries attachments both ways", () -> attachments(relay));
        suite.smoke("our provider tells its method when Java times out", () -> javaTimesOut(ours));
        suite.smoke("our consumer times out, and goes on", () -> weTimeOut(relay, 1));
        suite.test("our consumer's timeouts do not make Java drop a patient call", () -> weTimeOut(relay, 400));
        suite.smoke("our provider finishes a call after GOAWAY", () -> shutsDown(ours));
    }

    private Probe probe(String group, int timeoutMillis) {
        return Dubbo.refer(rust, Probe.class, reference -> {
            reference.setGroup(group);
            reference.setTimeout(timeoutMillis);
            reference.setRetries(0);
        });
    }

    private static void crashes(Probe probe) {
        Check.equal("1 + 1 = 100% 😀", Check.fails(IllegalStateException.class, probe::crash).getMessage());
    }

    @SuppressWarnings("deprecation")
    private static void attachments(Probe probe) {
        byte[] bytes = {0, -1, 62, -2};
        RpcContext.getContext().setObjectAttachment("probeText", "café + 100%");
        RpcContext.getContext().setObjectAttachment("probe-number", 7);
        RpcContext.getContext().setObjectAttachment("probeBytes", bytes);
        probe.reflect();
        Check.equal("café + 100%", RpcContext.getServerContext().getObjectAttachment("probeText"));
        Check.equal("7", RpcContext.getServerContext().getObjectAttachment("probe-number"));
        Check.equal(bytes, RpcContext.getServerContext().getObjectAttachment("probeBytes"));
    }

    private void javaTimesOut(Probe patient) throws Exception {
        Probe hasty = probe(null, 500);
        RpcException late = Check.fails(RpcException.class, () -> hasty.hold(0));
        Check.that(late.isTimeout(), late.toString());
        Check.eventually(() -> Check.equal(0, patient.held()));
    }

    /** Java has 200 threads, so those of the calls that timed out are freed now and then. */
    private static void weTimeOut(Probe relay, int times) throws Exception {
        for (int done = 0; done < times; done += 80) {
            Future<String> patient = Check.inBackground(() -> relay.hold(LONG_MILLIS));
            Check.eventually(() -> Check.that(relay.held() > 0, "nothing is held"));
            for (int call = done; call < Math.min(times, done + 80); call++) {
                Check.equal("timed out", relay.hold(10));
            }
            Check.eventually(() -> {
                relay.release();
                Check.that(patient.isDone() && relay.held() == 0, "calls are still held");
            });
            Check.equal("released", patient.get());
        }
    }

    private static void shutsDown(Probe probe) throws Exception {
        Future<String> held = Check.inBackground(() -> probe.hold(0));
        Check.eventually(() -> Check.equal(1, probe.held()));
        probe.stop();
        Check.equal("released", held.get());
        Check.eventually(() -> Check.fails(RpcException.class, probe::held));
    }

    /** Only a request that Java did compress can be refused for what it expands to. */
    private void compression(String compressor) {
        Mirror mirror = Main.mirror(rust, null);
        Same.check(Samples.everything(), mirror.echo(Samples.everything()));
        RpcException refused = Check.fails(RpcException.class, () -> mirror.echo(new byte[9 << 20]));
        Check.contains(refused.getMessage(), "cannot expand `" + compressor + "`: it is over the limit");
    }
}

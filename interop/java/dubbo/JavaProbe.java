package dubbo;

import dubbo.api.Probe;
import java.util.concurrent.Phaser;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.dubbo.rpc.RpcContext;

/** The Java provider that our consumer calls. */
public final class JavaProbe implements Probe {
    private final AtomicInteger held = new AtomicInteger();
    private final Phaser releases = new Phaser(1);

    @Override
    public String hold(int millis) {
        int phase = releases.getPhase();
        held.incrementAndGet();
        releases.awaitAdvance(phase);
        held.decrementAndGet();
        return "released";
    }

    @Override
    public int held() {
        return held.get();
    }

    @Override
    public void release() {
        releases.arrive();
    }

    @Override
    @SuppressWarnings("deprecation")
    public void reflect() {
        RpcContext.getContext().getObjectAttachments().forEach((key, value) -> {
            if (key.startsWith("probe")) {
                RpcContext.getServerContext().setObjectAttachment(key, value);
            }
        });
    }

    @Override
    public void crash() {
        throw new IllegalStateException("1 + 1 = 100% 😀");
    }

    @Override
    public void stop() {
        throw new UnsupportedOperationException("it shares its JVM with the cases");
    }
}

package dubbo;

import dubbo.api.Everything;
import dubbo.api.Item;
import dubbo.api.Mirror;
import dubbo.api.OrderException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.dubbo.rpc.RpcContext;

/** The Java provider that our consumer calls. */
public final class JavaMirror implements Mirror {
    private final AtomicLong total = new AtomicLong();

    @Override
    @SuppressWarnings("deprecation")
    public String name() {
        return "java " + RpcContext.getContext().getAttachment("trace-id");
    }

    @Override
    public Everything sample() {
        return Samples.everything();
    }

    @Override
    public boolean isSample(Everything candidate) {
        Same.check(sample(), candidate);
        return true;
    }

    @Override
    public String describe(long value) {
        return "long " + value;
    }

    @Override
    public String describe(Long value) {
        return value == null ? "no Long" : "Long " + value;
    }

    @Override
    public List<Item> pair(Item first, Item second) {
        return new ArrayList<>(List.of(first, second));
    }

    @Override
    public void add(long amount) {
        total.addAndGet(amount);
    }

    @Override
    public void addLater(long amount) {
        add(amount);
    }

    @Override
    public long total() {
        return total.get();
    }

    @Override
    public void fail(int code) throws OrderException {
        Exception root = new IllegalArgumentException("the root 😀");
        throw new OrderException("refused", code, new IllegalStateException("the cause", root));
    }
}

package peer;

import harness.Check;
import java.time.Duration;
import java.util.Arrays;
import java.util.Objects;
import java.util.Random;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.message.Message;

/** Measures Java's producer, as "rocketmq bench client" measures ours. Arguments: TOPIC IN_FLIGHT WARM_UPS. */
public final class SendLoad implements SendCallback {
    private static final Duration RUN = Duration.ofMillis(1500);

    private final int inFlight;
    private final Semaphore window;
    private final AtomicReference<Object> failure = new AtomicReference<>();

    private SendLoad(int inFlight) {
        this.inFlight = inFlight;
        this.window = new Semaphore(inFlight);
    }

    public static void main(String[] arguments) throws Exception {
        DefaultMQProducer producer = new DefaultMQProducer("bench");
        producer.setNamesrvAddr(Objects.requireNonNull(System.getenv("NAMESRV_ADDR"), "NAMESRV_ADDR"));
        producer.setSendMsgTimeout(30_000);
        producer.start();
        double[] rates = new double[3];
        for (int round = -Integer.parseInt(arguments[2]); round < rates.length; round++) {
            Thread.sleep(1000); // On one core the compiler works only in the pauses.
            SendLoad load = new SendLoad(Integer.parseInt(arguments[1]));
            rates[Math.max(round, 0)] = load.sendsPerCpuSecond(producer, arguments[0]);
        }
        Arrays.sort(rates);
        System.out.println("result " + Math.round(rates[1]));
        Runtime.getRuntime().halt(0);
    }

    private double sendsPerCpuSecond(DefaultMQProducer producer, String topic) throws Exception {
        byte[] body = new byte[1024];
        new Random(1).nextBytes(body);
        Duration before = cpuTime();
        long sends = 0;
        for (long end = System.nanoTime() + RUN.toNanos(); System.nanoTime() < end; sends++) {
            window.acquire();
            producer.send(new Message(topic, body), this);
        }
        window.acquire(inFlight);
        Check.equal(null, failure.get());
        return sends * 1e9 / cpuTime().minus(before).toNanos();
    }

    @Override
    public void onSuccess(SendResult result) {
        if (result.getSendStatus() != SendStatus.SEND_OK) {
            failure.set(result);
        }
        window.release();
    }

    @Override
    public void onException(Throwable thrown) {
        failure.set(thrown);
        window.release();
    }

    private static Duration cpuTime() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow();
    }
}

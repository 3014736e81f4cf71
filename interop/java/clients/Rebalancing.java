package clients;

import static clients.Fixture.numbers;
import static clients.Fixture.onTopic;
import static clients.Fixture.texts;

import harness.Check;
import harness.Suite;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;

/** Members of a group share its queues as they come and go. */
final class Rebalancing {
    private Rebalancing() { }

    static void addTo(Suite suite) {
        suite.test("a consumer that joins gets half of the queues, and gives them back", onTopic(4, f -> {
            Inbox first = f.push();
            first.awaitQueues(f.topic, 4);
            Inbox second = f.push();
            first.awaitQueues(f.topic, 2);
            second.awaitQueues(f.topic, 2);

            f.sendAll(numbers(0, 20));
            List<String> shared = new ArrayList<>(texts(first.take(10)));
            shared.addAll(texts(second.take(10)));
            Check.sameItems(numbers(0, 20), shared);

            f.awaitCommitted(20);
            second.consumer.shutdown();
            f.sendAll(numbers(20, 28));
            first.expect(numbers(20, 28));
        }));

        suite.test("the queues and messages of a killed consumer go to the survivor", onTopic(4, f -> {
            Inbox survivor = f.push();
            survivor.awaitQueues(f.topic, 4);
            Process doomed = startHoarder(f);
            survivor.awaitQueues(f.topic, 2);

            f.sendAll(numbers(0, 20));
            List<String> read = new ArrayList<>(texts(survivor.take(10)));
            doomed.destroyForcibly().waitFor();
            read.addAll(texts(survivor.take(10)));
            Check.sameItems(numbers(0, 20), read);
        }));

        suite.test("an orderly consumer takes over the queue locks of one that leaves", onTopic(2, f -> {
            MessageListenerOrderly accept = (messages, context) -> ConsumeOrderlyStatus.SUCCESS;
            Inbox first = f.pushOrderly(consumer -> { }, accept);
            f.sendAll(numbers(0, 6));
            first.expect(numbers(0, 6));
            f.awaitCommitted(6);
            Inbox second = f.pushOrderly(consumer -> { }, accept);
            first.consumer.shutdown();
            f.sendAll(numbers(6, 12));
            second.expect(numbers(6, 12));
        }));
    }

    /** Runs {@link #main} in a process of its own, with this JVM's options. */
    private static Process startHoarder(Fixture f) throws IOException {
        List<String> command = new ArrayList<>(List.of("java"));
        command.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
        command.addAll(List.of("-cp", System.getProperty("java.class.path"), Rebalancing.class.getName()));
        command.addAll(List.of(f.topic, f.group));
        Process process = new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
        f.onClose(process::destroyForcibly);
        return process;
    }

    /** A consumer that never finishes a message, and ends when its parent does. */
    public static void main(String[] topicAndGroup) throws Exception {
        new Fixture(topicAndGroup[0], topicAndGroup[1]).push(consumer -> { },
            (messages, context) -> new CompletableFuture<ConsumeConcurrentlyStatus>().join());
        System.in.readAllBytes();
        Runtime.getRuntime().halt(0);
    }
}

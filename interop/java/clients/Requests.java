package clients;

import static clients.Fixture.numbers;
import static clients.Fixture.onTopic;
import static clients.Fixture.producer;
import static clients.Fixture.text;

import harness.Check;
import harness.Suite;
import java.nio.charset.StandardCharsets;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.utils.MessageUtil;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;

/** Request and reply. */
final class Requests {
    private Requests() { }

    static void addTo(Suite suite) {
        suite.test("each request gets its own reply", onTopic(1, f -> {
            DefaultMQProducer replier = producer();
            f.push(consumer -> { }, (requests, context) -> {
                try {
                    byte[] answer = ("re: " + text(requests.get(0))).getBytes(StandardCharsets.UTF_8);
                    replier.send(MessageUtil.createReplyMessage(requests.get(0), answer));
                } catch (Exception cause) {
                    cause.printStackTrace();
                }
                return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
            }).awaitQueues(f.topic, 1);

            DefaultMQProducer asker = f.start(new DefaultMQProducer(f.group + "-askers"));
            for (String question : numbers(0, 3)) {
                Check.equal("re: " + question, text(asker.request(f.message(question), Fixture.TIMEOUT)));
            }
        }));

        suite.test("a reply to a client that is gone fails", onTopic(1, f -> {
            DefaultMQProducer asker = f.start(new DefaultMQProducer(f.group + "-askers"));
            Message request = f.message("anyone?");
            MessageAccessor.putProperty(request, "CORRELATION_ID", "1");
            MessageAccessor.putProperty(request, "REPLY_TO_CLIENT", asker.buildMQClientId());
            MessageAccessor.putProperty(request, "TTL", "3000");
            asker.send(request);
            asker.shutdown();

            Message reply = MessageUtil.createReplyMessage(f.awaitStored(1).get(0), new byte[] {1});
            Check.equal(1, Check.fails(MQClientException.class, () -> f.send(reply)).getResponseCode());
        }));
    }
}

package admin;

import static admin.Mqadmin.attempt;
import static admin.Mqadmin.mqadmin;
import static admin.Traffic.ONLINE;
import static admin.Traffic.TOPIC;
import static clients.Fixture.BROKER;
import static clients.Fixture.BROKER_NAME;
import static clients.Fixture.onTopic;
import static clients.Fixture.text;

import harness.Check;
import harness.Suite;
import java.util.List;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.MessageExt;

/** Commands that send, find and print messages. */
final class MessageCommands {
    private MessageCommands() { }

    static void addTo(Suite suite, Traffic traffic) {
        SendResult second = traffic.sent.get(1);
        SendResult last = traffic.sent.get(4);

        suite.smoke("queryMsgByKey", () -> mqadmin("queryMsgByKey -t %s -k key-1", TOPIC)
            .hasRow(second.getMsgId(), 0, 1).lacks(last.getMsgId()));

        suite.test("queryMsgById says who has consumed the message", () -> {
            mqadmin("queryMsgById -t %s -i %s -f UTF-8", TOPIC, last.getOffsetMsgId())
                .hasRow("Keys: [key-4]").hasRow("Queue Offset: 4").hasRow("Message Body: body-4")
                .hasRow("Store Host:", BROKER)
                .has("consumerGroup=online, trackType=CONSUMED,");
        });

        suite.test("queryMsgByUniqueKey", () -> attempt("queryMsgByUniqueKey -t %s -i %s", TOPIC, second.getMsgId())
            .hasRow("Tags: [odd]").hasRow("Queue Offset: 1"));

        suite.test("queryMsgById and queryMsgByUniqueKey hand a message to one consumer", () -> {
            String target = "-t %s -g %s -d %s".formatted(TOPIC, ONLINE, traffic.clientId());
            mqadmin("queryMsgById %s -i %s", target, second.getOffsetMsgId()).has("consumeResult=CR_SUCCESS");
            traffic.inbox.expect("body-1");
            mqadmin("queryMsgByUniqueKey %s -i %s", target, last.getMsgId()).has("consumeResult=CR_SUCCESS");
            traffic.inbox.expect("body-4");
        });

        suite.test("queryMsgByOffset",
            () -> attempt("queryMsgByOffset -t %s -b %s -i 0 -o 2 -f UTF-8", TOPIC, BROKER_NAME)
                .hasRow("Keys: [key-2]").hasRow("Message Body: body-2"));

        suite.test("printMsg", () -> mqadmin("printMsg -t %s -s odd", TOPIC)
            .has("minOffset=0, maxOffset=5", "BODY: body-1", "BODY: body-3").lacks("body-2"));

        suite.test("printMsgByQueue", () -> mqadmin("printMsgByQueue -t %s -a %s -i 0 -f true", TOPIC, BROKER_NAME)
            .has("Tag: even Count: 3", "Tag: odd Count: 2"));

        suite.test("consumeMessage", () -> mqadmin("consumeMessage -t %s -b %s -i 0 -o 3 -c 1", TOPIC, BROKER_NAME)
            .has("BODY: body-3").lacks("body-2"));

        suite.test("sendMessage and queryMsgTraceById", onTopic(2, f -> {
            String id = mqadmin("sendMessage -t %s -p hello -k key -c tag -b %s -i 1 -m true", f.topic, BROKER_NAME)
                .find(BROKER_NAME + " 1 SEND_OK (\\w+)");
            MessageExt read = f.awaitStored(1).get(0);
            Check.equal(List.of(id, "hello", "key", "tag"),
                List.of(read.getMsgId(), text(read), read.getKeys(), read.getTags()));
            String traced = f.start(new DefaultMQProducer("traced", true, null)).send(f.message("traced")).getMsgId();
            Check.eventually(() -> mqadmin("queryMsgTraceById -i %s", traced)
                .hasRow("Pub", "traced").hasRow("success"));
        }));

        suite.test("sendMsgStatus", () -> mqadmin("sendMsgStatus -b %s -c 1", BROKER_NAME).has("sendStatus=SEND_OK"));
    }
}

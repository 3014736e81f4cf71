package features;

import static clients.Fixture.BROKER;
import static clients.Fixture.TIMEOUT;
import static clients.Fixture.numbers;
import static clients.Fixture.onTopic;
import static clients.Fixture.text;
import static clients.Fixture.texts;
import static clients.Fixture.withoutTopic;
import static features.Popper.LONG_LEASE;
import static features.Popper.receipt;

import clients.Fixture;
import clients.Inbox;
import harness.Check;
import harness.Suite;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageDecoder;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageRequestMode;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;
import org.apache.rocketmq.remoting.protocol.RequestCode;
import org.apache.rocketmq.remoting.protocol.header.NotificationRequestHeader;
import org.apache.rocketmq.remoting.protocol.heartbeat.ConsumeType;
import org.apache.rocketmq.remoting.protocol.heartbeat.MessageModel;

/** Which messages a pop finds, and the requests around it. */
final class Pops {
    private Pops() { }

    static void addTo(Suite suite) {
        suite.test("a push consumer in pop mode consumes, and gets a failed message again", onTopic(2, f -> {
            new Wire(f).api.setMessageRequestMode(BROKER, f.topic, f.group, MessageRequestMode.POP, 8, TIMEOUT);
            f.sendAll(numbers(0, 10));
            Inbox inbox = f.push(consumer -> consumer.setClientRebalance(false), (messages, context) -> {
                MessageExt message = messages.get(0);
                return text(message).equals("4") && message.getReconsumeTimes() == 0
                    ? ConsumeConcurrentlyStatus.RECONSUME_LATER : ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
            });
            List<MessageExt> first = inbox.take(10);
            Check.sameItems(numbers(0, 10), texts(first));
            Check.that(first.stream().allMatch(message -> receipt(message) != null), "they were pulled, not popped");
            inbox.expect("4");
            inbox.expectNoMore();
        }));

        suite.smoke("a pop takes from every queue, and its receipts ack", onTopic(4, f -> {
            f.sendAll(numbers(0, 40));
            Popper popper = new Popper(f, LONG_LEASE);
            List<MessageExt> popped = popper.take(40);
            Check.sameItems(numbers(0, 40), texts(popped));
            for (MessageExt message : popped) {
                popper.ack(message);
            }
        }));

        suite.test("consumers that pop one queue at once share no message", onTopic(1, f -> {
            f.sendAll(numbers(0, 60));
            List<FutureTask<List<MessageExt>>> takers = new ArrayList<>();
            for (int i = 0; i < 3; i++) {
                takers.add(Check.inBackground(() -> new Popper(f, LONG_LEASE).take(20)));
            }
            List<String> taken = new ArrayList<>();
            for (FutureTask<List<MessageExt>> taker : takers) {
                taken.addAll(texts(taker.get()));
            }
            Check.sameItems(numbers(0, 60), taken);
        }));

        suite.test("a waiting pop is counted, and answered by the next send", onTopic(4, f -> {
            Popper popper = new Popper(f, LONG_LEASE);
            FutureTask<List<MessageExt>> waiting = Check.inBackground(() -> popper.pop(32, 60_000));
            Check.eventually(() -> Check.equal("1", popper.wire.call(RequestCode.POLLING_INFO,
                "topic", f.topic, "consumerGroup", f.group, "queueId", -1).getExtFields().get("pollingNum")));
            f.send("awaited");
            Check.equal(List.of("awaited"), texts(waiting.get()));
        }));

        suite.test("a pop filters by tag and by SQL92", onTopic(1, f -> {
            for (String tag : List.of("red", "green", "blue")) {
                f.sendTagged(tag, tag);
            }
            Popper byTag = new Popper(f, LONG_LEASE);
            byTag.request.setExp("red || blue");
            Check.equal(List.of("red", "blue"), texts(byTag.take(2)));
            Popper bySql = new Popper(f, LONG_LEASE);
            bySql.request.setConsumerGroup(f.group + "-sql");
            bySql.request.setExpType("SQL92");
            bySql.request.setExp("TAGS = 'green'");
            Check.equal("green", text(bySql.take()));
            bySql.expectNothing();
        }));

        suite.test("a peek shows what a pop would get, and hides nothing", onTopic(1, f -> {
            f.sendAll(numbers(0, 5));
            f.awaitStored(5);
            Popper popper = new Popper(f, LONG_LEASE);
            popper.ack(popper.take());
            Check.eventually(() -> {
                RemotingCommand reply = popper.wire.call(RequestCode.PEEK_MESSAGE,
                    "topic", f.topic, "consumerGroup", f.group, "queueId", -1, "maxMsgNums", 2);
                Check.equal(numbers(1, 3), texts(MessageDecoder.decodes(ByteBuffer.wrap(reply.getBody()))));
            });
            Check.equal(numbers(1, 5), texts(popper.take(4)));
        }));

        suite.test("a notification waits until a pop would find something", onTopic(2, f -> {
            Popper popper = new Popper(f, LONG_LEASE);
            Check.equal(false, notification(popper.wire, f, 500).get());
            CompletableFuture<Boolean> waiting = notification(popper.wire, f, 60_000);
            Check.fails(TimeoutException.class, () -> waiting.get(1, TimeUnit.SECONDS));
            f.send("news");
            Check.equal(true, waiting.get());
            Check.equal("news", text(popper.take()));
        }));

        suite.test("the broker assigns queues to pull, until the group is set to pop", onTopic(4, f -> {
            List<Wire> members = List.of(new Wire(f), new Wire(f));
            List<String> assigned = new ArrayList<>();
            for (Wire member : members) {
                member.join(f, member.clientId, ConsumeType.CONSUME_PASSIVELY, "*");
            }
            for (Wire member : members) {
                assigned.addAll(Check.eventuallyGet(() -> {
                    List<String> share = assignment(member, f);
                    Check.equal(2, share.size());
                    return share;
                }));
            }
            Check.sameItems(List.of("PULL 0", "PULL 1", "PULL 2", "PULL 3"), assigned);

            members.get(0).api.setMessageRequestMode(BROKER, f.topic, f.group, MessageRequestMode.POP, -1, TIMEOUT);
            for (Wire member : members) {
                Check.equal(List.of("POP -1"), assignment(member, f));
            }
        }));

        suite.test("messages of a higher priority are popped first", withoutTopic(f -> {
            Popper popper = new Popper(f, LONG_LEASE);
            popper.wire.createTopic(f.topic, 4, Map.of("message.type", "PRIORITY"));
            for (int priority : new int[] {1, 0, 99, 2, 0, 2}) {
                Message message = f.message(String.valueOf(priority));
                message.setPriority(priority);
                f.send(message);
            }
            f.awaitStored(6);
            Check.equal(List.of("99", "2", "2", "1", "0", "0"), texts(Popper.gather(6, most -> popper.pop(1, 1000))));
        }));

        suite.oursAlone("a pop does not pass over a message that another member wants", onTopic(1, f -> {
            Popper red = new Popper(f, LONG_LEASE);
            Popper blue = new Popper(f, LONG_LEASE);
            red.request.setExp("red");
            blue.request.setExp("blue");
            for (Popper member : List.of(red, blue)) {
                member.wire.join(f, member.wire.clientId, ConsumeType.CONSUME_POP, member.request.getExp());
            }
            f.sendTagged("blue", "for blue");
            f.sendTagged("red", "for red");
            Check.equal("for red", text(red.take()));
            Check.equal("for blue", text(blue.take()));
        }));
    }

    private static CompletableFuture<Boolean> notification(Wire wire, Fixture f, long wait) {
        NotificationRequestHeader request = new NotificationRequestHeader();
        request.setTopic(f.topic);
        request.setConsumerGroup(f.group);
        request.setQueueId(-1);
        request.setPollTime(wait);
        request.setBornTime(System.currentTimeMillis());
        return wire.api.notification(BROKER, request, wait + TIMEOUT);
    }

    private static List<String> assignment(Wire member, Fixture f) throws Exception {
        return member.api.queryAssignment(BROKER, f.topic, f.group, member.clientId, "AVG", MessageModel.CLUSTERING,
            TIMEOUT).stream().map(each -> each.getMode() + " " + each.getMessageQueue().getQueueId()).toList();
    }
}

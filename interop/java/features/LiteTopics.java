package features;

import static clients.Fixture.BROKER;
import static clients.Fixture.BROKER_NAME;
import static clients.Fixture.TIMEOUT;
import static clients.Fixture.text;
import static clients.Fixture.texts;
import static clients.Fixture.uniqueName;
import static clients.Fixture.withoutTopic;
import static features.Popper.LONG_LEASE;
import static features.Popper.SHORT_LEASE;
import static features.Popper.receipt;

import clients.Fixture;
import clients.Inbox;
import harness.Check;
import harness.Suite;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import java.util.stream.Stream;
import org.apache.rocketmq.client.consumer.AckStatus;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.impl.mqclient.MQClientAPIExt;
import org.apache.rocketmq.common.entity.ClientGroup;
import org.apache.rocketmq.common.lite.LiteSubscriptionAction;
import org.apache.rocketmq.common.lite.LiteSubscriptionDTO;
import org.apache.rocketmq.common.lite.LiteUtil;
import org.apache.rocketmq.common.lite.OffsetOption;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.remoting.protocol.RequestCode;
import org.apache.rocketmq.remoting.protocol.body.GetBrokerLiteInfoResponseBody;
import org.apache.rocketmq.remoting.protocol.body.GetLiteTopicInfoResponseBody;
import org.apache.rocketmq.remoting.protocol.body.GetParentTopicInfoResponseBody;
import org.apache.rocketmq.remoting.protocol.header.AckMessageRequestHeader;
import org.apache.rocketmq.remoting.protocol.header.PopLiteMessageRequestHeader;

/** Lite topics: small ordered queues under a parent, which each client subscribes to by name. */
public final class LiteTopics {
    private static final OffsetOption FROM_START =
        new OffsetOption(OffsetOption.Type.POLICY, OffsetOption.POLICY_MIN_VALUE);

    private LiteTopics() { }

    static void addTo(Suite suite) {
        // Apache keeps a lite topic for at least 15 minutes.
        suite.oursAlone("a lite topic that is not written to expires", withoutTopic(f -> {
            Wire wire = new Wire(f);
            wire.createTopic(f.topic, 1, Map.of("message.type", "LITE", "lite.topic.expiration", "1"));
            send(f, "a1");
            Thread.sleep(30_000);
            Check.equal(1, wire.api.getParentTopicInfo(BROKER, f.topic, TIMEOUT).getLiteTopicCount());
            Check.eventually(
                () -> Check.equal(0, wire.api.getParentTopicInfo(BROKER, f.topic, TIMEOUT).getLiteTopicCount()));
        }));

        suite.test("a lite subscriber gets its lite topics and no others, each in order", onParent(Map.of(), f -> {
            Subscriber subscriber = new Subscriber(f);
            subscriber.add(FROM_START, "a", "b");
            send(f, "a1", "b1", "c1", "a2", "b2");
            List<String> read = subscriber.consume(4);
            Check.equal(List.of("a1", "a2"), read.stream().filter(text -> text.startsWith("a")).toList());
            Check.equal(List.of("b1", "b2"), read.stream().filter(text -> text.startsWith("b")).toList());
            subscriber.expectNothing();
        }));

        suite.test("a lite topic waits for its unacked message, which comes back", onParent(Map.of(), f -> {
            Subscriber subscriber = new Subscriber(f);
            subscriber.add(FROM_START, "a");
            send(f, "a1", "a2");
            Check.equal("a1", text(subscriber.take(SHORT_LEASE)));
            subscriber.expectNothing();
            MessageExt again = subscriber.take(LONG_LEASE);
            Check.equal(List.of("a1", 1), List.of(text(again), again.getReconsumeTimes()));
            subscriber.ack(again);
            Check.equal(List.of("a2"), subscriber.consume(1));
        }));

        suite.test("a lite subscription starts at the offset or the end that it names", onParent(Map.of(), f -> {
            send(f, "a1", "a2", "a3", "b1", "b2", "b3");
            f.awaitStored(6);
            Subscriber subscriber = new Subscriber(f);
            subscriber.add(new OffsetOption(OffsetOption.Type.OFFSET, 1), "a");
            subscriber.add(new OffsetOption(OffsetOption.Type.POLICY, OffsetOption.POLICY_MAX_VALUE), "b");
            send(f, "b4");
            Check.sameItems(List.of("a2", "a3", "b4"), subscriber.consume(3));
        }));

        suite.oursAlone("a new lite subscription can start with the last few messages", onParent(Map.of(), f -> {
            send(f, "a1", "a2", "a3");
            Subscriber subscriber = new Subscriber(f);
            subscriber.add(new OffsetOption(OffsetOption.Type.TAIL_N, 2), "a");
            Check.equal(List.of("a2", "a3"), subscriber.consume(2));
        }));

        suite.test("a lite subscription can be narrowed and replaced", onParent(Map.of(), f -> {
            Subscriber subscriber = new Subscriber(f);
            subscriber.add(FROM_START, "a", "b");
            subscriber.change(LiteSubscriptionAction.PARTIAL_REMOVE, null, "a");
            send(f, "a1", "b1");
            Check.equal(List.of("b1"), subscriber.consume(1));
            subscriber.expectNothing();
            subscriber.change(LiteSubscriptionAction.COMPLETE_ADD, null, "c");
            send(f, "b2", "c1");
            Check.equal(List.of("c1"), subscriber.consume(1));
            subscriber.expectNothing();
            subscriber.change(LiteSubscriptionAction.COMPLETE_REMOVE, null);
            send(f, "c2");
            subscriber.expectNothing();
        }));

        suite.test("subscribers share a lite topic, and one that takes over goes on in order", onParent(Map.of(), f -> {
            Subscriber first = new Subscriber(f);
            Subscriber second = new Subscriber(f);
            first.add(null, "a");
            send(f, "a1");
            Check.equal(List.of("a1"), first.consume(1));
            second.add(null, "a");
            Check.equal(2, first.wire.api.getLiteTopicInfo(BROKER, f.topic, "a", TIMEOUT).getSubscriber().size());
            first.change(LiteSubscriptionAction.PARTIAL_REMOVE, null, "a");
            send(f, "a2");
            Check.equal(List.of("a2"), second.consume(1));
        }));

        suite.test("in an exclusive group the newest subscriber wins, and the loser is told",
            onParent(Map.of("lite.sub.model", "Exclusive"), f -> {
                Subscriber loser = new Subscriber(f);
                Subscriber winner = new Subscriber(f);
                loser.add(null, "a");
                winner.add(null, "a");
                Map<String, String> notice = loser.wire.notice(RequestCode.NOTIFY_UNSUBSCRIBE_LITE);
                Check.equal(List.of("a", f.group, loser.wire.clientId),
                    Stream.of("liteTopic", "consumerGroup", "clientId").map(notice::get).toList());
                send(f, "a1");
                loser.expectNothing();
                Check.equal(List.of("a1"), winner.consume(1));
            }));

        suite.test("a wildcard group gets every lite topic, and may not name any",
            onParent(Map.of("lite.sub.wildcard", "true"), f -> {
                Subscriber subscriber = new Subscriber(f);
                subscriber.change(LiteSubscriptionAction.COMPLETE_ADD, null);
                send(f, "a1", "b1", "c1");
                Check.sameItems(List.of("a1", "b1", "c1"), subscriber.consume(3));
                Check.equal(604, codeOf(() -> subscriber.add(null, "a")));
            }));

        suite.oursAlone("a subscriber past its group's quota is refused",
            onParent(Map.of("lite.sub.client.quota", "2"), f -> {
                Subscriber subscriber = new Subscriber(f);
                subscriber.add(null, "a", "b");
                Check.equal(2018, codeOf(() -> subscriber.add(null, "c")));
            }));

        suite.test("the broker describes its lite topics, their subscribers and their lag", onParent(Map.of(), f -> {
            Subscriber subscriber = new Subscriber(f);
            subscriber.add(null, "a");
            send(f, "a1", "a2", "a3", "b1");
            f.awaitStored(4);
            subscriber.consume(1);
            MQClientAPIExt api = subscriber.wire.api;
            String client = subscriber.wire.clientId;

            GetBrokerLiteInfoResponseBody broker = api.getBrokerLiteInfo(BROKER, TIMEOUT);
            Check.equal(60, broker.getTopicMeta().get(f.topic));
            Check.equal(Set.of(f.group), broker.getGroupMeta().get(f.topic));
            GetParentTopicInfoResponseBody parent = api.getParentTopicInfo(BROKER, f.topic, TIMEOUT);
            Check.equal(List.of(60, 2, Set.of(f.group)),
                List.of(parent.getTtl(), parent.getLiteTopicCount(), parent.getGroups()));
            GetLiteTopicInfoResponseBody lite = api.getLiteTopicInfo(BROKER, f.topic, "a", TIMEOUT);
            Check.equal(3L, lite.getTopicOffset().getMaxOffset());
            Check.equal(Set.of(new ClientGroup(client, f.group)), lite.getSubscriber());
            Check.equal(Set.of(LiteUtil.toLmqName(f.topic, "a")),
                api.getLiteClientInfo(BROKER, f.topic, f.group, client, TIMEOUT).getLiteTopicSet());
            Check.equal(2L, api.getLiteGroupInfo(BROKER, f.group, "a", 10, TIMEOUT).getTotalLagCount());

            api.triggerLiteDispatch(BROKER, f.group, client, TIMEOUT);
            Check.equal(List.of("a2", "a3"), subscriber.consume(2));
        }));
    }

    /** A case on a parent topic, with a group of these attributes bound to it. */
    public static Suite.Body onParent(Map<String, String> groupAttributes, Fixture.Case body) {
        return withoutTopic(f -> {
            Wire wire = new Wire(f);
            wire.createTopic(f.topic, 2, Map.of("message.type", "LITE", "lite.topic.expiration", "60"));
            wire.createGroup(f.group, group -> {
                group.getAttributes().put("lite.bind.topic", f.topic);
                group.getAttributes().putAll(groupAttributes);
            });
            body.run(f);
        });
    }

    /** Sends each text to the lite topic named by its first letter. */
    public static void send(Fixture f, String... texts) throws Exception {
        for (String text : texts) {
            Message message = f.message(text);
            MessageAccessor.putProperty(message, "__LITE_TOPIC", text.substring(0, 1));
            f.send(message);
        }
    }

    private static int codeOf(Suite.Body refused) {
        return ((MQBrokerException) Check.fails(ExecutionException.class, refused).getCause()).getResponseCode();
    }

    /** A client of the fixture's group that subscribes, pops and acks by hand. */
    public static final class Subscriber {
        public final Wire wire;
        private final Fixture f;

        public Subscriber(Fixture f) {
            this.f = f;
            wire = new Wire(f);
        }

        public void add(OffsetOption start, String... liteTopics) throws Exception {
            change(LiteSubscriptionAction.PARTIAL_ADD, start, liteTopics);
        }

        void change(LiteSubscriptionAction action, OffsetOption start, String... liteTopics) throws Exception {
            LiteSubscriptionDTO change = new LiteSubscriptionDTO();
            change.setAction(action);
            change.setClientId(wire.clientId);
            change.setGroup(f.group);
            change.setTopic(f.topic);
            change.setLiteTopicSet(Set.of(liteTopics));
            change.setOffsetOption(start);
            wire.api.syncLiteSubscriptionAsync(BROKER, change, TIMEOUT).get();
        }

        MessageExt take(long lease) throws Exception {
            return Popper.gather(1, most -> pop(lease, 1000)).get(0);
        }

        /** Takes and acks so many messages, one at a time. */
        public List<String> consume(int count) throws Exception {
            List<String> consumed = new ArrayList<>();
            while (consumed.size() < count) {
                MessageExt message = take(LONG_LEASE);
                ack(message);
                consumed.add(text(message));
            }
            return consumed;
        }

        void expectNothing() throws Exception {
            Check.equal(List.of(), texts(pop(LONG_LEASE, Inbox.SILENCE)));
        }

        void ack(MessageExt message) throws Exception {
            AckMessageRequestHeader ack = Popper.ackOf(f.topic, f.group, receipt(message));
            ack.setLiteTopic(message.getProperty("__LITE_TOPIC"));
            Check.equal(AckStatus.OK, wire.api.ackMessageAsync(BROKER, ack, TIMEOUT).get().getStatus());
        }

        private List<MessageExt> pop(long lease, long wait) throws Exception {
            PopLiteMessageRequestHeader request = new PopLiteMessageRequestHeader();
            request.setClientId(wire.clientId);
            request.setConsumerGroup(f.group);
            request.setTopic(f.topic);
            request.setMaxMsgNum(1);
            request.setInvisibleTime(lease);
            request.setPollTime(wait);
            request.setBornTime(System.currentTimeMillis());
            request.setAttemptId(uniqueName("attempt"));
            return Popper.found(wire.api.popLiteMessageAsync(BROKER, BROKER_NAME, request, TIMEOUT).get());
        }
    }
}

package admin;

import static admin.Traffic.LAGGING;
import static admin.Traffic.ONLINE;
import static admin.Traffic.TOPIC;
import static clients.Fixture.BROKER;
import static clients.Fixture.BROKER_NAME;
import static clients.Fixture.CLUSTER;
import static clients.Fixture.TIMEOUT;
import static clients.Fixture.api;
import static clients.Fixture.numbers;
import static clients.Fixture.onTopic;
import static clients.Fixture.reader;
import static clients.Fixture.text;
import static org.apache.rocketmq.client.producer.LocalTransactionState.COMMIT_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.UNKNOW;

import clients.Fixture;
import clients.Inbox;
import clients.Transactions;
import features.Wire;
import harness.Check;
import harness.Suite;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.rocketmq.common.message.MessageClientExt;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.protocol.body.QueueTimeSpan;
import org.apache.rocketmq.remoting.protocol.header.UpdateGroupForbiddenRequestHeader;

/** Requests that no command makes, but that the dashboard and other users of the admin library do. */
final class LibraryCalls {
    private static final MessageQueue QUEUE = new MessageQueue(TOPIC, BROKER_NAME, 0);

    private LibraryCalls() { }

    static void addTo(Suite suite, Traffic traffic) {
        suite.test("library: the offsets that each consumer holds", () -> Check.equal(
            Map.of(traffic.clientId(), Map.of(QUEUE, 5L)),
            api().invokeBrokerToGetConsumerStatus(BROKER, TOPIC, ONLINE, null, TIMEOUT)));

        suite.test("library: the span of time in a queue, and how far a group is in it", () -> {
            List<Long> times = reader().all(TOPIC).stream().map(MessageExt::getStoreTimestamp).toList();
            QueueTimeSpan span = api().queryConsumeTimeSpan(BROKER, TOPIC, LAGGING, TIMEOUT).get(0);
            Check.equal(List.of(times.get(0), times.get(4), times.get(2)),
                List.of(span.getMinTimeStamp(), span.getMaxTimeStamp(), span.getConsumeTimeStamp()));
        });

        suite.test("library: the lowest offset of a topic's groups",
            () -> Check.equal(Map.of(0, 3L), api().queryCorrectionOffset(BROKER, TOPIC, ONLINE, null, TIMEOUT)));

        suite.test("library: a group's topics and its subscription", () -> {
            Check.equal(Set.of(TOPIC), api().queryTopicsByConsumer(BROKER, LAGGING, TIMEOUT).getTopicList());
            Check.equal(Set.of("even", "odd"),
                api().querySubscriptionByConsumer(BROKER, ONLINE, TOPIC, TIMEOUT).getTagsSet());
        });

        suite.test("library: a cluster's topics, and its system topics", () -> {
            Check.that(api().getTopicsByCluster(CLUSTER, TIMEOUT).getTopicList().contains(TOPIC), "not listed");
            Set<String> system = api().getSystemTopicList(TIMEOUT).getTopicList();
            Check.that(system.containsAll(Set.of(CLUSTER, BROKER_NAME, "TBW102")) && !system.contains(TOPIC),
                "the system topics are " + system);
        });

        suite.test("library: topics by their unit flags", () -> {
            Mqadmin.mqadmin("updateTopic -c %s -t unit -u true -s true", CLUSTER);
            Mqadmin.mqadmin("updateTopic -c %s -t subscribed -s true", CLUSTER);
            Check.eventually(() -> Check.equal(Set.of("unit", "subscribed"),
                api().getHasUnitSubTopicList(false, TIMEOUT).getTopicList()));
            Check.equal(Set.of("unit"), api().getUnitTopicList(false, TIMEOUT).getTopicList());
            Check.equal(Set.of("subscribed"), api().getHasUnitSubUnUnitTopicList(false, TIMEOUT).getTopicList());
        });

        suite.test("library: offsets cloned by the broker", onTopic(1, f -> {
            f.sendAll(numbers(0, 3));
            Traffic.commit(f, 2);
            api().cloneGroupOffset(BROKER, f.group, "cloned", f.topic, true, TIMEOUT);
            f.push(consumer -> consumer.setConsumerGroup("cloned")).expect("2");
        }));

        suite.test("library: a group barred from one topic", onTopic(1, f -> {
            f.send("barred");
            new Wire(f).createGroup(f.group, group -> { });
            setReadable(f, false);
            Inbox inbox = f.push();
            inbox.expectNoMore();
            setReadable(f, true);
            inbox.expect("barred");
        }));

        suite.test("library: topics and groups deleted by list", onTopic(1, f -> {
            new Wire(f).createGroup(f.group, group -> { });
            api().deleteTopicInBrokerList(BROKER, List.of(f.topic), TIMEOUT);
            api().deleteSubscriptionGroupList(BROKER, List.of(f.group), true, TIMEOUT);
            Check.equal(null, api().getAllTopicConfig(BROKER, TIMEOUT).getTopicConfigTable().get(f.topic));
            Check.equal(null, api().getAllSubscriptionGroup(BROKER, TIMEOUT).getSubscriptionGroupTable().get(f.group));
        }));

        suite.test("library: a discarded transaction is checked again", onTopic(1, f -> {
            Transactions.Decider undecided = new Transactions.Decider(f, UNKNOW, UNKNOW);
            undecided.send(f.message("second chance"));
            MessageExt discarded = reader().await("TRANS_CHECK_MAX_TIME_TOPIC", 1).get(0);
            undecided.producer.shutdown();
            new Transactions.Decider(f, UNKNOW, COMMIT_MESSAGE);
            String id = ((MessageClientExt) discarded).getOffsetMsgId();
            Check.equal(true, api().resumeCheckHalfMessage(BROKER, discarded.getTopic(), id, TIMEOUT));
            Check.equal("second chance", text(f.awaitStored(1).get(0)));
        }));
    }

    private static void setReadable(Fixture f, boolean readable) throws Exception {
        UpdateGroupForbiddenRequestHeader change = new UpdateGroupForbiddenRequestHeader();
        change.setGroup(f.group);
        change.setTopic(f.topic);
        change.setReadable(readable);
        Check.equal(readable, api().updateAndGetGroupForbidden(BROKER, change, TIMEOUT).getReadable());
    }
}

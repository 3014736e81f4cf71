package admin;

import static admin.Mqadmin.attempt;
import static admin.Mqadmin.mqadmin;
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
import static features.Popper.LONG_LEASE;
import static features.Popper.receipt;

import clients.Fixture;
import clients.Inbox;
import features.Popper;
import harness.Check;
import harness.Suite;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Set;
import org.apache.rocketmq.remoting.protocol.heartbeat.ConsumeType;

/** Commands about consumer groups and their offsets. */
final class GroupCommands {
    private GroupCommands() { }

    static void addTo(Suite suite, Traffic traffic) {
        suite.test("updateSubGroup, getConsumerConfig and deleteSubGroup", onTopic(1, f -> {
            mqadmin("updateSubGroup -c %s -g %s -r 5 -o true -d false", CLUSTER, f.group).has("success");
            mqadmin("getConsumerConfig -g %s", f.group).hasRow("retryMaxTimes = 5")
                .hasRow("consumeMessageOrderly = true").hasRow("consumeBroadcastEnable = false");
            f.send("read");
            Traffic.commit(f, 1);

            mqadmin("deleteSubGroup -c %s -g %s -r true", CLUSTER, f.group).has("success");
            mqadmin("getConsumerConfig -g %s", f.group).lacks("retryMaxTimes");
            Check.equal(Set.of(), api().queryTopicConsumeByWho(BROKER, f.topic, TIMEOUT).getGroupList());
        }));

        suite.test("updateSubGroupList", () -> {
            Path file = Files.writeString(Path.of("groups.json"), """
                [{"groupName": "listed-1", "retryMaxTimes": 1}, {"groupName": "listed-2", "retryMaxTimes": 2}]""");
            mqadmin("updateSubGroupList -c %s -f %s", CLUSTER, file).has("success");
            mqadmin("getConsumerConfig -g listed-1").hasRow("retryMaxTimes = 1");
            mqadmin("getConsumerConfig -g listed-2").hasRow("retryMaxTimes = 2");
        });

        suite.smoke("consumerProgress of one group", () -> {
            mqadmin("consumerProgress -g %s", LAGGING).hasRow(TOPIC, BROKER_NAME, 0, 5, 3, 2).hasRow("Diff Total: 2");
            mqadmin("consumerProgress -g %s -t %s -s true", ONLINE, TOPIC)
                .hasRow(TOPIC, BROKER_NAME, 0, 5, 5, traffic.inbox.consumer.getClientIP(), 0, 0);
        });

        suite.test("consumerProgress of every group", () -> {
            Mqadmin.Output all = mqadmin("consumerProgress");
            Check.equal("2", all.find(" " + LAGGING + " 0 OFFLINE \\d+ (\\d+) "));
            Check.equal("0", all.find(" " + ONLINE + " 1 V5_\\w+ PUSH CLUSTERING \\d+ (\\d+) "));
        });

        suite.oursAlone("consumerProgress counts a popped message as lag until it is acked", onTopic(1, f -> {
            f.sendAll(numbers(0, 5));
            Popper popper = new Popper(f, LONG_LEASE);
            popper.wire.join(f, popper.wire.clientId, ConsumeType.CONSUME_POP, "*");
            popper.ack(popper.take(3).get(0));
            mqadmin("consumerProgress -g %s -t %s", f.group, f.topic)
                .hasRow("Diff Total: 4").hasRow("Inflight Total: 2");
        }));

        suite.test("consumerConnection", () -> {
            mqadmin("consumerConnection -g %s", ONLINE).hasRow(traffic.clientId()).hasRow(TOPIC, "even || odd")
                .has("JAVA V5_", "CONSUME_PASSIVELY", "CLUSTERING", "CONSUME_FROM_FIRST_OFFSET");
            attempt("consumerConnection -g %s -b %s", LAGGING, BROKER).has("CODE: 206");
        });

        suite.test("consumerStatus", () -> {
            mqadmin("consumerStatus -g %s", ONLINE).has(traffic.clientId(), "Same subscription", "Rebalance OK");
            mqadmin("consumerStatus -g %s -i %s -s", ONLINE, traffic.clientId())
                .hasRow(TOPIC, BROKER_NAME, 0, 5).has("#Consumer jstack#");
        });

        suite.test("brokerConsumeStats",
            () -> mqadmin("brokerConsumeStats -b %s", BROKER).hasRow(TOPIC, LAGGING, BROKER_NAME, 0, 5, 3, 2));

        suite.test("setConsumeMode", onTopic(1, f -> {
            mqadmin("setConsumeMode -c %s -t %s -g %s -m POP -q 8", CLUSTER, f.topic, f.group).has("success");
            Inbox inbox = f.push(consumer -> consumer.setClientRebalance(false));
            f.send("popped");
            Check.that(receipt(inbox.take()) != null, "it was pulled, not popped");
        }));

        suite.test("resetOffsetByTime to a time", withFiveSentAndThreeRead(f -> {
            mqadmin("resetOffsetByTime -g %s -t %s -s 1", f.group, f.topic).hasRow(BROKER_NAME, 0, 0);
            f.push().expect(numbers(0, 5));
        }));

        suite.test("resetOffsetByTime to an offset of one queue", withFiveSentAndThreeRead(f -> {
            mqadmin("resetOffsetByTime -g %s -t %s -s 1 -b %s -q 0 -o 2", f.group, f.topic, BROKER);
            f.push().expect(numbers(2, 5));
        }));

        suite.test("skipAccumulatedMessage", withFiveSentAndThreeRead(f -> {
            mqadmin("skipAccumulatedMessage -g %s -t %s", f.group, f.topic).hasRow(BROKER_NAME, 0, 5);
            f.send("after");
            f.push().expect("after");
        }));

        suite.test("cloneGroupOffset", withFiveSentAndThreeRead(f -> {
            mqadmin("updateSubGroup -c %s -g clone", CLUSTER);
            mqadmin("cloneGroupOffset -s %s -d clone -t %s", f.group, f.topic).has("success");
            f.push(consumer -> consumer.setConsumerGroup("clone")).expect(numbers(3, 5));
        }));
    }

    private static Suite.Body withFiveSentAndThreeRead(Fixture.Case body) {
        return onTopic(1, f -> {
            f.sendAll(numbers(0, 5));
            f.awaitStored(5);
            Traffic.commit(f, 3);
            Fixture.awaitRoute("%RETRY%" + f.group);
            body.run(f);
        });
    }
}

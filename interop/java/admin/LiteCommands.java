package admin;

import static admin.Mqadmin.mqadmin;
import static clients.Fixture.BROKER_NAME;
import static clients.Fixture.CLUSTER;

import features.LiteTopics;
import harness.Suite;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.common.lite.LiteUtil;

/** Commands about lite topics. */
final class LiteCommands {
    private LiteCommands() { }

    static void addTo(Suite suite) {
        suite.test("the lite topic reports, and triggerLiteDispatch", LiteTopics.onParent(Map.of(), f -> {
            LiteTopics.Subscriber subscriber = new LiteTopics.Subscriber(f);
            String client = subscriber.wire.clientId;
            subscriber.add(null, "a");
            LiteTopics.send(f, "a1", "a2", "a3", "b1");
            f.awaitStored(4);
            subscriber.consume(1);

            mqadmin("getBrokerLiteInfo -c %s -d", CLUSTER).has("\"%s\":60".formatted(f.topic), f.group);
            mqadmin("getParentTopicInfo -p %s", f.topic).hasRow(BROKER_NAME, 60, 2, 2, List.of(f.group));
            mqadmin("getLiteTopicInfo -p %s -l a -s", f.topic).hasRow(BROKER_NAME, 0, 3).has(client + "@" + f.group);
            mqadmin("getLiteClientInfo -p %s -g %s -c %s -s", f.topic, f.group, client)
                .hasRow(BROKER_NAME, 1).has(LiteUtil.toLmqName(f.topic, "a"));
            mqadmin("getLiteGroupInfo -p %s -g %s -l a", f.topic, f.group).hasRow(BROKER_NAME, 3, 1, 2);
            mqadmin("getLiteGroupInfo -p %s -g %s -k 5", f.topic, f.group).hasRow("Lag Count: 2").hasRow(1, "a", 2);
            mqadmin("triggerLiteDispatch -p %s -g %s", f.topic, f.group).hasRow(BROKER_NAME, "dispatched");
        }));
    }
}

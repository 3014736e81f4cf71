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
import static clients.Fixture.onTopic;
import static clients.Fixture.reader;
import static clients.Fixture.withoutTopic;

import clients.Fixture;
import harness.Check;
import harness.Suite;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.UtilAll;
import org.apache.rocketmq.common.message.MessageExt;

/** Commands about topics. */
final class TopicCommands {
    private TopicCommands() { }

    static void addTo(Suite suite) {
        suite.smoke("updateTopic, topicRoute, topicClusterList, topicList and deleteTopic", withoutTopic(f -> {
            mqadmin("updateTopic -c %s -t %s -r 5 -w 3 -a +message.type=FIFO", CLUSTER, f.topic).has("success");
            Fixture.awaitRoute(f.topic);
            Check.equal("FIFO",
                api().getTopicConfig(BROKER, f.topic, TIMEOUT).getAttributes().get("message.type"));
            mqadmin("topicRoute -t %s -l", f.topic).hasRow(CLUSTER, BROKER_NAME, "{0=" + BROKER + "}", 5, 3, 6);
            mqadmin("topicClusterList -t %s", f.topic).hasRow(CLUSTER);
            mqadmin("topicList").hasRow(f.topic);

            mqadmin("deleteTopic -c %s -t %s", CLUSTER, f.topic).has("from NameServer success");
            mqadmin("topicList").lacks(f.topic + " ");
            attempt("topicRoute -t %s", f.topic).has("CODE: 17");
        }));

        suite.test("topicList by cluster names each topic's groups",
            () -> mqadmin("topicList -c").hasRow(CLUSTER, TOPIC, LAGGING).hasRow(CLUSTER, TOPIC, ONLINE));

        suite.smoke("topicStatus", () -> {
            long stored = reader().all(TOPIC).get(4).getStoreTimestamp();
            mqadmin("topicStatus -t %s", TOPIC).hasRow(BROKER_NAME, 0, 0, 5, UtilAll.timeMillisToHumanString2(stored));
        });

        suite.test("updateTopicPerm", onTopic(2, f -> {
            mqadmin("updateTopicPerm -c %s -t %s -p 4", CLUSTER, f.topic).has("from 6 to 4");
            Check.eventually(() -> mqadmin("topicRoute -t %s -l", f.topic).hasRow(2, 2, 4));
        }));

        suite.test("updateTopicList", withoutTopic(f -> {
            Path file = Files.writeString(Path.of("topics.json"), """
                [{"topicName": "listed-1", "readQueueNums": 1, "writeQueueNums": 1, "perm": 6},
                 {"topicName": "listed-2", "readQueueNums": 7, "writeQueueNums": 7, "perm": 6}]""");
            mqadmin("updateTopicList -c %s -f %s", CLUSTER, file).has("success");
            Check.eventually(() -> mqadmin("topicRoute -t listed-1 -l").hasRow(1, 1, 6));
            Check.eventually(() -> mqadmin("topicRoute -t listed-2 -l").hasRow(7, 7, 6));
        }));

        suite.test("updateOrderConf, and updateTopic for an ordered topic", withoutTopic(f -> {
            mqadmin("updateTopic -c %s -t %s -w 4 -r 4 -o true", CLUSTER, f.topic);
            mqadmin("updateOrderConf -t %s -m get", f.topic).has("orderConf=[broker-a:4]");
            mqadmin("updateOrderConf -t %s -m put -v broker-a:2", f.topic);
            mqadmin("updateOrderConf -t %s -m get", f.topic).has("orderConf=[broker-a:2]");
            mqadmin("updateOrderConf -t %s -m delete", f.topic);
            attempt("updateOrderConf -t %s -m get", f.topic).has("CODE: 22");
        }));

        suite.test("queryCq", () -> {
            MessageExt second = reader().all(TOPIC).get(1);
            mqadmin("queryCq -t %s -q 0 -i 1 -c 2", TOPIC).has("max: 5, min: 0",
                "physicOffset=" + second.getCommitLogOffset(), "physicSize=" + second.getStoreSize()).lacks("idx: 3");
        });

        suite.test("producerConnection and producer", () -> {
            DefaultMQProducer producer = new Fixture(TOPIC, ONLINE).start(new DefaultMQProducer("writers"));
            mqadmin("producerConnection -g writers -t %s", TOPIC).hasRow(producer.buildMQClientId()).hasRow("JAVA");
            mqadmin("producer -b %s", BROKER).has("producer group (writers) instance", producer.buildMQClientId());
            producer.shutdown();
            attempt("producerConnection -g writers -t %s", TOPIC).has("CODE: 1 ");
        });
    }
}

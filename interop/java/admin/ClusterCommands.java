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
import static clients.Fixture.reader;
import static clients.Fixture.withoutTopic;

import harness.Check;
import harness.Suite;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.client.exception.MQClientException;

/** Commands about brokers and name servers. */
final class ClusterCommands {
    private ClusterCommands() { }

    static void addTo(Suite suite) {
        suite.smoke("clusterList", () -> {
            Mqadmin.Output list = mqadmin("clusterList").hasRow(CLUSTER, BROKER_NAME, 0, BROKER).has(" V5_");
            Check.equal("true", list.find("(\\w+) \\n[ \\n]*$"));
        });

        suite.test("brokerStatus and clusterList count the messages that come in", onTopic(1, f -> {
            long before = sentToday();
            f.sendAll(numbers(0, 7));
            Check.equal(before + 7, sentToday());
            mqadmin("clusterList -m").hasRow(CLUSTER, BROKER_NAME, 0, 0, before + 7);
        }));

        suite.oursAlone("brokerStatus has every key that Apache's exporter needs", () -> {
            Mqadmin.Output status = mqadmin("brokerStatus -c %s", CLUSTER);
            for (String key : List.of("bootTimestamp", "brokerVersion", "commitLogMinOffset", "commitLogMaxOffset",
                "dispatchMaxBuffer", "dispatchBehindBytes", "pageCacheLockTimeMills", "getMessageEntireTimeMax",
                "putMessageEntireTimeMax", "putMessageTimesTotal", "putMessageSizeTotal", "earliestMessageTimeStamp",
                "startAcceptSendRequestTimeStamp", "remainTransientStoreBufferNumbs", "msgGetTotalTodayNow",
                "sendThreadPoolQueueSize", "pullThreadPoolQueueCapacity", "queryThreadPoolQueueHeadWaitTimeMills")) {
                status.find(" " + key + " ?: (-?\\d+) ");
            }
            for (String key : List.of("putTps", "getTotalTps", "getFoundTps", "getMissTps", "getTransferredTps")) {
                status.find(" " + key + " ?: (([\\d.E-]+ ){3})");
            }
            status.find(" commitLogDirCapacity : (Total : [\\d.]+ \\w+, Free : [\\d.]+ \\w+\\.) ");
        });

        suite.test("statsAll shows each group's backlog",
            () -> mqadmin("statsAll -t %s", TOPIC).hasRow(TOPIC, LAGGING, 2).hasRow(TOPIC, ONLINE, 0));

        suite.oursAlone("statsAll counts a day's messages exactly", () -> Check.equal("5 5",
            mqadmin("statsAll -t %s", TOPIC).find(TOPIC + " " + ONLINE + " 0 [\\d.]+ [\\d.]+ (\\d+ \\d+) ")));

        suite.test("getBrokerConfig and updateBrokerConfig", withoutTopic(f -> {
            mqadmin("getBrokerConfig -c %s", CLUSTER)
                .hasRow("brokerName = broker-a").hasRow("autoCreateTopicEnable = true");
            mqadmin("updateBrokerConfig -b %s -k autoCreateTopicEnable -v false", BROKER).has("success");
            try {
                mqadmin("getBrokerConfig -b %s", BROKER).hasRow("autoCreateTopicEnable = false");
                Check.fails(MQClientException.class, () -> f.send("has no topic"));
            } finally {
                mqadmin("updateBrokerConfig -b %s -k autoCreateTopicEnable -v true", BROKER);
            }
        }));

        suite.oursAlone("updateBrokerConfig cannot move the store",
            () -> attempt("updateBrokerConfig -b %s -k storePathRootDir -v elsewhere", BROKER).has("CODE: 16"));

        suite.test("getNamesrvConfig and updateNamesrvConfig", () -> {
            mqadmin("getNamesrvConfig").hasRow("orderMessageEnable = false");
            mqadmin("updateNamesrvConfig -k orderMessageEnable -v true").has("success");
            mqadmin("getNamesrvConfig").hasRow("orderMessageEnable = true");
            mqadmin("updateNamesrvConfig -k orderMessageEnable -v false");
        });

        suite.test("updateKvConfig and deleteKvConfig", () -> {
            mqadmin("updateKvConfig -s space -k key -v value").has("success");
            Check.equal("value", api().getKVConfigValue("space", "key", TIMEOUT));
            Check.equal(Map.of("key", "value"), api().getKVListByNamespace("space", TIMEOUT).getTable());
            mqadmin("deleteKvConfig -s space -k key").has("success");
            Check.equal(22, Check.fails(MQClientException.class,
                () -> api().getKVConfigValue("space", "key", TIMEOUT)).getResponseCode());
        });

        suite.test("exportMetadata", () -> {
            mqadmin("exportMetadata -c %s -f exported", CLUSTER).has("success");
            Mqadmin.read(Path.of("exported/metadata.json")).has('"' + TOPIC + '"', '"' + LAGGING + '"')
                .lacks("SCHEDULE_TOPIC_XXXX");
        });

        suite.test("exportConfigs", () -> {
            mqadmin("exportConfigs -c %s -f exported", CLUSTER).has("success");
            Mqadmin.read(Path.of("exported/configs.json")).has("\"flushDiskType\"", '"' + CLUSTER + '"');
        });

        suite.test("exportMetrics", () -> {
            mqadmin("exportMetrics -c %s -f exported", CLUSTER).has("success");
            Mqadmin.read(Path.of("exported/metrics.json")).has('"' + BROKER_NAME + '"', "\"normalInTps\"", "JAVA%V5_");
        });

        suite.test("cleanExpiredCQ, deleteExpiredCommitLog and cleanUnusedTopic keep what is live", () -> {
            for (String command : List.of("cleanExpiredCQ", "deleteExpiredCommitLog", "cleanUnusedTopic")) {
                mqadmin("%s -b %s", command, BROKER).has("success");
            }
            Check.equal(5, reader().all(TOPIC).size());
        });

        suite.oursAlone("commands for parts that we lack are told so", () -> {
            for (String command : List.of("resetMasterFlushOffset -o 0 -b", "getColdDataFlowCtrInfo -b",
                "updateColdDataFlowCtrGroupConfig -g cold -v 1 -b", "removeColdDataFlowCtrGroupConfig -g cold -b",
                "setCommitLogReadAheadMode -m 0 -b", "switchTimerEngine -e R -b")) {
                attempt("%s %s", command, BROKER).has("CODE: 3 ");
            }
        });

        suite.test("allocateMQ and checkMsgSendRT", onTopic(2, f -> {
            mqadmin("allocateMQ -t %s -i one,two", f.topic).has("\"one\"", "\"two\"", "\"queueId\":1");
            mqadmin("checkMsgSendRT -t %s -a 2", f.topic).hasRow(BROKER_NAME, 0, true).hasRow(BROKER_NAME, 1, true);
        }));

        suite.test("wipeWritePerm and addWritePerm", () -> {
            mqadmin("wipeWritePerm -b %s", BROKER_NAME).has(" OK, ");
            mqadmin("topicRoute -t %s -l", TOPIC).hasRow(1, 1, 4);
            mqadmin("addWritePerm -b %s", BROKER_NAME).has(" OK, ");
            mqadmin("topicRoute -t %s -l", TOPIC).hasRow(1, 1, 6);
        });
    }

    private static long sentToday() {
        return Long.parseLong(mqadmin("brokerStatus -b %s", BROKER).find(" msgPutTotalTodayNow ?: (\\d+) "));
    }
}

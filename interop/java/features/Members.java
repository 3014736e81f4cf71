package features;

import static clients.Fixture.BROKER;
import static clients.Fixture.BROKER_NAME;
import static clients.Fixture.TIMEOUT;
import static clients.Fixture.onTopic;
import static clients.Fixture.reader;

import clients.Fixture;
import clients.Inbox;
import com.alibaba.fastjson2.JSON;
import harness.Check;
import harness.Suite;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;
import org.apache.rocketmq.remoting.protocol.RequestCode;
import org.apache.rocketmq.remoting.protocol.body.Connection;
import org.apache.rocketmq.remoting.protocol.body.LockBatchRequestBody;
import org.apache.rocketmq.remoting.protocol.body.UnlockBatchRequestBody;
import org.apache.rocketmq.remoting.protocol.heartbeat.ConsumeType;

/** Membership of a group, and its queue locks. */
final class Members {
    private Members() { }

    static void addTo(Suite suite) {
        suite.test("members are told when one joins and when its connection closes", onTopic(1, f -> {
            Wire stayer = new Wire(f);
            Wire visitor = new Wire(f);
            stayer.join(f, "stayer", ConsumeType.CONSUME_PASSIVELY, "*");
            expectNoticeOf(stayer, f, () -> visitor.join(f, "visitor", ConsumeType.CONSUME_PASSIVELY, "*"));
            Check.sameItems(List.of("stayer", "visitor"), members(stayer, f));
            expectNoticeOf(stayer, f, visitor.api::shutdown);
            Check.equal(List.of("stayer"), members(stayer, f));
        }));

        suite.oursAlone("members with different subscriptions are both named", onTopic(1, f -> {
            Wire wire = new Wire(f);
            wire.join(f, "wants-red", ConsumeType.CONSUME_PASSIVELY, "red");
            new Wire(f).join(f, "wants-blue", ConsumeType.CONSUME_PASSIVELY, "blue");
            expectConflict(wire, f, "wants-red", "wants-blue", f.topic);
        }));

        suite.oursAlone("two clients with one id are both named", onTopic(1, f -> {
            Wire wire = new Wire(f);
            wire.join(f, "twin", ConsumeType.CONSUME_PASSIVELY, "*");
            new Wire(f).join(f, "twin", ConsumeType.CONSUME_PASSIVELY, "*");
            String[] addresses = wire.api.getConsumerConnectionList(BROKER, f.group, TIMEOUT).getConnectionSet()
                .stream().map(Connection::getClientAddr).toArray(String[]::new);
            Check.equal(2, addresses.length);
            expectConflict(wire, f, "twin", addresses[0], addresses[1]);
        }));

        suite.oursAlone("a client that floods the broker keeps its place, and a busy send is not stored",
            onTopic(1, f -> {
                Wire wire = new Wire(f);
                List<CompletableFuture<RemotingCommand>> sends = new ArrayList<>();
                for (int i = 0; i < 1000; i++) {
                    sends.add(wire.send(f.topic, 0, "", new byte[64 << 10]));
                }
                wire.join(f, "flooder", ConsumeType.CONSUME_PASSIVELY, "*");
                Check.equal(Set.of(f.queue(0)), lock(wire, f.group, "flooder", f.queue(0)));
                Map<Integer, Long> codes = sends.stream()
                    .collect(Collectors.groupingBy(reply -> reply.join().getCode(), Collectors.counting()));
                Check.that(Set.of(0, 2).containsAll(codes.keySet()), "neither stored nor busy: " + codes);
                Check.equal(codes.get(0), reader().admin().maxOffset(f.queue(0)));
            }));

        suite.test("a queue is locked by one client of a group at a time", onTopic(2, f -> {
            Wire wire = new Wire(f);
            Check.equal(Set.of(f.queue(0)), lock(wire, f.group, "first", f.queue(0)));
            Check.equal(Set.of(f.queue(1)), lock(wire, f.group, "second", f.queue(0), f.queue(1)));
            Check.equal(Set.of(f.queue(0)), lock(wire, f.group, "first", f.queue(0), f.queue(1)));
            Check.equal(Set.of(f.queue(0)), lock(wire, f.group + "-other", "third", f.queue(0)));

            UnlockBatchRequestBody unlock = new UnlockBatchRequestBody();
            unlock.setConsumerGroup(f.group);
            unlock.setClientId("first");
            unlock.setMqSet(Set.of(f.queue(0), f.queue(1)));
            wire.api.unlockBatchMQ(BROKER, unlock, TIMEOUT, false);
            Check.equal(Set.of(f.queue(0)), lock(wire, f.group, "third", f.queue(0), f.queue(1)));
        }));
    }

    private static void expectNoticeOf(Wire member, Fixture f, Suite.Body change) throws Exception {
        // Notices of earlier changes may still be on their way.
        Thread.sleep(Inbox.SILENCE);
        member.forgetNotices();
        change.run();
        Check.equal(f.group, member.notice(RequestCode.NOTIFY_CONSUMER_IDS_CHANGED).get("consumerGroup"));
    }

    /** The group's status and the broker's log both tell of a conflict in these words. */
    private static void expectConflict(Wire wire, Fixture f, String... words) throws Exception {
        String status = new String(wire.call(RequestCode.GET_CONSUMER_CONNECTION_LIST, "consumerGroup", f.group)
            .getBody(), StandardCharsets.UTF_8);
        Check.contains(JSON.parseObject(status).getString("conflicts"), words);
        Path log = Path.of(System.getProperty("user.home"), BROKER_NAME + ".log");
        Check.eventually(() -> Check.contains(
            Files.readAllLines(log).stream().filter(line -> line.contains(f.group)).toList().toString(), words));
    }

    private static List<String> members(Wire wire, Fixture f) throws Exception {
        return wire.api.getConsumerIdListByGroup(BROKER, f.group, TIMEOUT);
    }

    private static Set<MessageQueue> lock(Wire wire, String group, String client, MessageQueue... queues)
        throws Exception {
        LockBatchRequestBody lock = new LockBatchRequestBody();
        lock.setConsumerGroup(group);
        lock.setClientId(client);
        lock.setMqSet(Set.of(queues));
        return wire.api.lockBatchMQ(BROKER, lock, TIMEOUT);
    }
}

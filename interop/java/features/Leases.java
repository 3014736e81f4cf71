package features;

import static clients.Fixture.BROKER;
import static clients.Fixture.TIMEOUT;
import static clients.Fixture.numbers;
import static clients.Fixture.onTopic;
import static clients.Fixture.reader;
import static clients.Fixture.text;
import static clients.Fixture.texts;
import static clients.Fixture.withoutTopic;
import static features.Popper.LONG_LEASE;
import static features.Popper.SHORT_LEASE;
import static features.Popper.receipt;

import clients.Fixture;
import harness.Check;
import harness.Suite;
import java.util.List;
import org.apache.rocketmq.client.consumer.AckStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.remoting.protocol.subscription.CustomizedRetryPolicy;

/** What becomes of a popped message. */
final class Leases {
    private Leases() { }

    static void addTo(Suite suite) {
        suite.test("of one pop, only the unacked message comes back", onTopic(1, f -> {
            f.sendAll(numbers(0, 3));
            f.awaitStored(3);
            Popper popper = new Popper(f, SHORT_LEASE);
            long poppedAt = System.currentTimeMillis();
            List<MessageExt> popped = popper.take(3);
            popper.ack(popped.get(0));
            popper.ack(popped.get(2));

            MessageExt again = popper.take();
            Check.that(System.currentTimeMillis() - poppedAt >= SHORT_LEASE, "it came back during its lease");
            Check.equal(List.of("1", f.topic, popped.get(1).getMsgId(), 1),
                List.of(text(again), again.getTopic(), again.getMsgId(), again.getReconsumeTimes()));
            popper.ack(again);
            Thread.sleep(SHORT_LEASE);
            popper.expectNothing();
        }));

        suite.test("a batch ack ends just the leases that it names", onTopic(2, f -> {
            f.sendAll(numbers(0, 24));
            f.awaitStored(24);
            Popper popper = new Popper(f, SHORT_LEASE);
            List<String> spared = List.of("3", "20");
            List<String> receipts = popper.take(24).stream()
                .filter(message -> !spared.contains(text(message))).map(Popper::receipt).toList();
            Check.equal(AckStatus.OK,
                popper.wire.api.batchAckMessageAsync(BROKER, f.topic, f.group, receipts, TIMEOUT).get().getStatus());

            popper.request.setInvisibleTime(LONG_LEASE);
            Check.sameItems(spared, texts(popper.take(2)));
            popper.expectNothing();
        }));

        suite.test("a longer invisible time keeps a message away, and its new receipt acks it", onTopic(1, f -> {
            f.sendAll(List.of("extended", "acked late", "lapsed"));
            f.awaitStored(3);
            Popper popper = new Popper(f, SHORT_LEASE);
            List<MessageExt> popped = popper.take(3);
            popper.renew(receipt(popped.get(0)), LONG_LEASE);
            Check.equal(AckStatus.OK, popper.tryAck(popper.renew(receipt(popped.get(1)), SHORT_LEASE)));

            Check.equal("lapsed", text(popper.take()));
            popper.expectNothing();
        }));

        suite.test("a shorter invisible time brings a message back, counting each retry", onTopic(1, f -> {
            f.send("impatient");
            Popper popper = new Popper(f, LONG_LEASE);
            for (int retries = 0; retries < 3; retries++) {
                MessageExt popped = popper.take();
                Check.equal(List.of("impatient", retries), List.of(text(popped), popped.getReconsumeTimes()));
                popper.renew(receipt(popped), 1000);
            }
        }));

        suite.oursAlone("a message that has had its group's retries becomes a dead letter", onTopic(1, f -> {
            Popper popper = new Popper(f, 100);
            popper.wire.createGroup(f.group, group -> group.setRetryMaxTimes(2));
            SendResult sent = f.send("poison");
            Check.equal(List.of(0, 1, 2), popper.take(3).stream().map(MessageExt::getReconsumeTimes).toList());
            popper.expectNothing();
            Check.equal(sent.getMsgId(), reader().await("%DLQ%" + f.group, 1).get(0).getMsgId());
        }));

        suite.oursAlone("a consumer that pulls is retried by its group's policy", onTopic(1, f -> {
            new Wire(f).createGroup(f.group, group -> group.getGroupRetryPolicy()
                .setCustomizedRetryPolicy(new CustomizedRetryPolicy(new long[] {1, 1, 1, 1, 1, 1, 1})));
            f.send("flaky");
            // By the default policy these would take six minutes.
            f.push(consumer -> consumer.setMaxReconsumeTimes(5),
                (messages, context) -> ConsumeConcurrentlyStatus.RECONSUME_LATER);
            Check.equal("flaky", text(reader().await("%DLQ%" + f.group, 1).get(0)));
        }));

        suite.oursAlone("group a_b on topic c and group a on topic b_c keep their retries apart", withoutTopic(f -> {
            try (Fixture first = new Fixture(f.topic, f.group + "_b");
                Fixture second = new Fixture("b_" + f.topic, f.group)) {
                List<Fixture> both = List.of(first, second);
                for (Fixture each : both) {
                    Fixture.createTopic(each.topic, 1);
                    each.send("for " + each.group);
                    Popper popper = new Popper(each, LONG_LEASE);
                    popper.renew(receipt(popper.take()), 100);
                }
                for (Fixture each : both) {
                    Popper popper = new Popper(each, LONG_LEASE);
                    MessageExt again = popper.take();
                    Check.equal("for " + each.group, text(again));
                    popper.expectNothing();
                    popper.ack(again);
                }
            }
        }));

        suite.oursAlone("a receipt from a deleted topic acks nothing in its successor", onTopic(1, f -> {
            Popper popper = new Popper(f, SHORT_LEASE);
            f.send("old");
            String stale = receipt(popper.take());
            popper.wire.api.deleteTopicInBroker(BROKER, f.topic, TIMEOUT);
            Fixture.createTopic(f.topic, 1);
            f.send("new");
            Check.equal("new", text(popper.take()));
            popper.tryAck(stale);
            Check.equal("new", text(popper.take()));
        }));
    }
}

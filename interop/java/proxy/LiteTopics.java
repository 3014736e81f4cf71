package proxy;

import static proxy.Fixture.CLIENTS;
import static proxy.Fixture.LEASE;
import static proxy.Fixture.numbers;
import static proxy.Fixture.texts;
import static proxy.Fixture.withNothing;

import harness.Check;
import harness.Suite;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.consumer.LitePushConsumer;
import org.apache.rocketmq.client.apis.consumer.LiteSimpleConsumer;
import org.apache.rocketmq.client.apis.consumer.OffsetOption;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.remoting.protocol.subscription.SubscriptionGroupConfig;

/** Lite topics, with both kinds of lite consumer. */
final class LiteTopics {
    private LiteTopics() { }

    static void addTo(Suite suite) {
        suite.test("a lite push consumer gets its lite topics in order, and no others", onParent("Shared", f -> {
            Inbox inbox = new Inbox();
            LitePushConsumer consumer = push(f, inbox);
            consumer.subscribeLite("mine");
            consumer.subscribeLite("dropped");
            consumer.unsubscribeLite("dropped");
            for (String number : numbers(5)) {
                for (String lite : List.of("other", "dropped", "mine")) {
                    f.send(f.message(lite + number).setLiteTopic(lite));
                }
            }
            inbox.expectInOrder("mine0", "mine1", "mine2", "mine3", "mine4");
            inbox.expectNoMore();
        }));

        suite.test("a lite simple consumer starts where it asks to", onParent("Shared", f -> {
            for (String number : numbers(4)) {
                f.send(f.message(number).setLiteTopic("room"));
            }
            // Apache's brokers index a message a moment after they store it.
            Thread.sleep(1000);
            LiteSimpleConsumer consumer = f.own(CLIENTS.newLiteSimpleConsumerBuilder().bindTopic(f.topic)
                .setClientConfiguration(f.configuration()).setConsumerGroup(f.group)
                .setAwaitDuration(Fixture.WAIT).build());
            // Apache's brokers count a tail from the group's offset, and a new group has none.
            consumer.subscribeLite("room", Admin.ON_APACHE ? OffsetOption.ofOffset(2) : OffsetOption.ofTailN(2));
            List<MessageView> read = new ArrayList<>();
            Check.eventually(() -> {
                for (MessageView message : consumer.receive(16, LEASE)) {
                    read.add(message);
                    consumer.ack(message);
                }
                Check.that(read.size() >= 2, "got only " + texts(read));
            });
            Check.equal(List.of("2", "3"), texts(read));
            Check.equal("room", read.get(0).getLiteTopic().get());
        }));

        suite.test("in an exclusive group the newest subscriber takes the lite topic", onParent("Exclusive", f -> {
            Inbox former = new Inbox();
            Inbox latter = new Inbox();
            LitePushConsumer first = push(f, former);
            first.subscribeLite("room");
            push(f, latter).subscribeLite("room");
            Check.eventually(() -> Check.equal(Set.of(), first.getLiteTopicSet()));
            f.send(f.message("hello").setLiteTopic("room"));
            latter.expectInOrder("hello");
            former.expectNoMore();
        }));
    }

    private static Suite.Body onParent(String model, Fixture.Case body) {
        return withNothing(f -> {
            Admin.createTopic(f.topic, "LITE");
            SubscriptionGroupConfig group = Admin.orderly(Admin.group(f.group));
            group.setAttributes(Map.of("+lite.bind.topic", f.topic, "+lite.sub.model", model));
            Admin.createGroup(group);
            body.run(f);
        });
    }

    private static LitePushConsumer push(Fixture f, Inbox inbox) throws ClientException {
        return f.own(CLIENTS.newLitePushConsumerBuilder().bindTopic(f.topic).setClientConfiguration(f.configuration())
            .setConsumerGroup(f.group).setMessageListener(inbox).build());
    }
}

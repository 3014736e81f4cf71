package features;

import static clients.Fixture.numbers;
import static clients.Fixture.onTopic;
import static clients.Fixture.text;
import static clients.Fixture.texts;
import static features.Popper.LONG_LEASE;

import clients.Fixture;
import harness.Check;
import harness.Suite;
import java.util.List;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageExt;

/** Order by queue, which a pop asks for, and order by message group, which needs no asking. */
final class OrderedPops {
    private OrderedPops() { }

    static void addTo(Suite suite) {
        suite.test("an ordered pop blocks its queue until the whole batch is acked", onTopic(1, f -> {
            f.sendAll(numbers(0, 4));
            f.awaitStored(4);
            Popper holder = ordered(f, LONG_LEASE);
            Popper other = ordered(f, LONG_LEASE);
            List<MessageExt> batch = holder.take(2);
            Check.equal(numbers(0, 2), texts(batch));
            holder.ack(batch.get(1));
            other.expectNothing();
            holder.ack(batch.get(0));
            Check.equal(numbers(2, 4), texts(other.take(2)));
        }));

        suite.test("an ordered message that is not acked comes back before its successor", onTopic(1, f -> {
            f.sendAll(numbers(0, 2));
            Check.equal("0", text(ordered(f, 1000).take()));
            Popper popper = ordered(f, LONG_LEASE);
            MessageExt again = popper.take();
            Check.equal(List.of("0", 1), List.of(text(again), again.getReconsumeTimes()));
            popper.ack(again);
            MessageExt next = popper.take();
            Check.equal(List.of("1", 0), List.of(text(next), next.getReconsumeTimes()));
        }));

        suite.test("an ordered pop whose answer was lost is repeated under its attempt id", onTopic(1, f -> {
            f.sendAll(numbers(0, 2));
            Popper popper = ordered(f, LONG_LEASE);
            popper.request.setAttemptId("the one attempt");
            Check.equal("0", text(popper.take()));
            Check.equal("0", text(popper.take()));
        }));

        suite.oursAlone("a withheld ack holds back its message group and nothing else", onTopic(1, f -> {
            for (String name : List.of("a1", "a2", "b1", "plain")) {
                Message message = f.message(name);
                if (!name.equals("plain")) {
                    MessageAccessor.putProperty(message, "__SHARDINGKEY", name.substring(0, 1));
                }
                f.send(message);
            }
            Popper first = new Popper(f, LONG_LEASE);
            Popper second = new Popper(f, LONG_LEASE);
            MessageExt withheld = first.take();
            Check.equal("a1", text(withheld));
            Check.equal(List.of("b1", "plain"), texts(second.take(2)));
            second.expectNothing();
            first.ack(withheld);
            Check.equal("a2", text(second.take()));
        }));
    }

    private static Popper ordered(Fixture f, long lease) {
        Popper popper = new Popper(f, lease);
        popper.request.setOrder(true);
        return popper;
    }
}

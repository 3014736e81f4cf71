package storage;

import clients.Fixture;
import features.Popper;
import harness.Check;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** Messages whose key is a number, and whose body follows from it, so that any run can check them. */
final class Numbered {
    static final int BODY_BYTES = 32 * 1024;

    private Numbered() { }

    static Message message(Fixture f, int number) throws Exception {
        Fixture.producer().setCompressMsgBodyOverHowmuch(Integer.MAX_VALUE);
        return new Message(f.topic, "", String.valueOf(number), body(number));
    }

    static SendResult send(Fixture f, int number) throws Exception {
        return f.send(message(f, number));
    }

    /** The numbers of these messages, whose bodies must be intact. */
    static List<Integer> numbersOf(List<MessageExt> messages) {
        messages.forEach(each -> Check.equal(body(Integer.parseInt(each.getKeys())), each.getBody()));
        return messages.stream().map(each -> Integer.parseInt(each.getKeys())).toList();
    }

    static List<Integer> upTo(int count) {
        return IntStream.range(0, count).boxed().toList();
    }

    /** Pops and acknowledges so many, one at a time, and returns their numbers. */
    static List<Integer> popAll(Fixture f, int count) throws Exception {
        Popper popper = new Popper(f, Popper.LONG_LEASE);
        List<MessageExt> popped = popper.take(count);
        for (MessageExt message : popped) {
            popper.ack(message);
        }
        return numbersOf(popped);
    }

    private static byte[] body(int number) {
        byte[] body = new byte[BODY_BYTES];
        new Random(number).nextBytes(body);
        return body;
    }
}

package features;

import static clients.Fixture.BROKER;
import static clients.Fixture.BROKER_NAME;
import static clients.Fixture.TIMEOUT;
import static clients.Fixture.texts;

import clients.Fixture;
import clients.Inbox;
import harness.Check;
import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.client.consumer.AckResult;
import org.apache.rocketmq.client.consumer.AckStatus;
import org.apache.rocketmq.client.consumer.PopResult;
import org.apache.rocketmq.client.consumer.PopStatus;
import org.apache.rocketmq.common.constant.ConsumeInitMode;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.remoting.protocol.header.AckMessageRequestHeader;
import org.apache.rocketmq.remoting.protocol.header.ChangeInvisibleTimeRequestHeader;
import org.apache.rocketmq.remoting.protocol.header.ExtraInfoUtil;
import org.apache.rocketmq.remoting.protocol.header.PopMessageRequestHeader;

/** A consumer that pops, acks and renews by hand. */
public final class Popper {
    /** A lease that a case waits out. Long enough for an ack to get there first on a busy machine. */
    public static final long SHORT_LEASE = 8000;
    /** A lease that no case outlasts. */
    public static final long LONG_LEASE = 600_000;

    public final Wire wire;
    /** The request that is sent each time. A case changes it as it likes. */
    public final PopMessageRequestHeader request = new PopMessageRequestHeader();

    public Popper(Fixture f, long lease) {
        wire = new Wire(f);
        request.setTopic(f.topic);
        request.setConsumerGroup(f.group);
        request.setQueueId(-1);
        request.setInvisibleTime(lease);
        request.setInitMode(ConsumeInitMode.MIN);
        request.setExpType("TAG");
        request.setExp("*");
    }

    /** One request, which waits so many milliseconds for a message. */
    public List<MessageExt> pop(int most, long wait) throws Exception {
        request.setMaxMsgNums(most);
        request.setPollTime(wait);
        request.setBornTime(System.currentTimeMillis());
        return found(wire.api.popMessageAsync(BROKER, BROKER_NAME, request, wait + TIMEOUT).get());
    }

    /** Pops until it has so many messages. */
    public List<MessageExt> take(int count) throws Exception {
        return gather(count, missing -> pop(Math.min(missing, 32), 1000));
    }

    public MessageExt take() throws Exception {
        return take(1).get(0);
    }

    public void expectNothing() throws Exception {
        Check.equal(List.of(), texts(pop(32, Inbox.SILENCE)));
    }

    public void ack(MessageExt message) throws Exception {
        Check.equal(AckStatus.OK, tryAck(receipt(message)));
    }

    public AckStatus tryAck(String receipt) throws Exception {
        AckMessageRequestHeader ack = ackOf(request.getTopic(), request.getConsumerGroup(), receipt);
        return wire.api.ackMessageAsync(BROKER, ack, TIMEOUT).get().getStatus();
    }

    /** Changes a message's invisible time, and returns its new receipt. */
    public String renew(String receipt, long lease) throws Exception {
        AckMessageRequestHeader target = ackOf(request.getTopic(), request.getConsumerGroup(), receipt);
        ChangeInvisibleTimeRequestHeader change = new ChangeInvisibleTimeRequestHeader();
        change.setConsumerGroup(target.getConsumerGroup());
        change.setTopic(target.getTopic());
        change.setQueueId(target.getQueueId());
        change.setOffset(target.getOffset());
        change.setExtraInfo(receipt);
        change.setInvisibleTime(lease);
        AckResult result = wire.api.changeInvisibleTimeAsync(BROKER, BROKER_NAME, change, TIMEOUT).get();
        Check.equal(AckStatus.OK, result.getStatus());
        return result.getExtraInfo();
    }

    public static String receipt(MessageExt message) {
        return message.getProperty("POP_CK");
    }

    static AckMessageRequestHeader ackOf(String topic, String group, String receipt) {
        String[] parts = ExtraInfoUtil.split(receipt);
        AckMessageRequestHeader ack = new AckMessageRequestHeader();
        ack.setConsumerGroup(group);
        ack.setTopic(ExtraInfoUtil.getRealTopic(parts, topic, group));
        ack.setQueueId(ExtraInfoUtil.getQueueId(parts));
        ack.setOffset(ExtraInfoUtil.getQueueOffset(parts));
        ack.setExtraInfo(receipt);
        return ack;
    }

    /** One attempt to get at most so many messages. */
    interface Attempt {
        List<MessageExt> get(int most) throws Exception;
    }

    static List<MessageExt> gather(int count, Attempt attempt) throws Exception {
        List<MessageExt> taken = new ArrayList<>();
        long deadline = System.nanoTime() + Check.PATIENCE.toNanos();
        while (taken.size() < count) {
            Check.that(System.nanoTime() < deadline, "expected " + count + " messages but got " + texts(taken));
            taken.addAll(attempt.get(count - taken.size()));
        }
        return taken;
    }

    static List<MessageExt> found(PopResult result) {
        return result.getPopStatus() == PopStatus.FOUND ? result.getMsgFoundList() : List.of();
    }
}

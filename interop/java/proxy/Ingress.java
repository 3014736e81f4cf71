package proxy;

import static proxy.Fixture.bytes;
import static proxy.Fixture.numbers;
import static proxy.Fixture.onTopic;
import static proxy.Fixture.receiveOne;
import static proxy.Fixture.withNothing;

import harness.Check;
import harness.Suite;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Collectors;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.client.impl.factory.MQClientInstance;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.compression.CompressionType;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** The remoting client, given the proxy's remoting port as its name server and nothing else. */
final class Ingress {
    private static final int TIMEOUT = 30_000;

    private Ingress() { }

    static void addTo(Suite suite) {
        suite.test("remoting: a failed message is retried", onTopic("NORMAL", f -> {
            Inbox inbox = new Inbox();
            DefaultMQPushConsumer consumer = pushConsumer(f);
            consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
                int retries = messages.get(0).getReconsumeTimes();
                inbox.add(text(messages.get(0)) + retries);
                context.setDelayLevelWhenNextConsume(1);
                return retries == 0 ? ConsumeConcurrentlyStatus.RECONSUME_LATER
                    : ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
            });
            consumer.start();
            producer(f).send(message(f, "try"));
            inbox.expectInOrder("try0", "try1");
        }));

        suite.test("remoting: two push consumers share single and batched sends", onTopic("NORMAL", f -> {
            Inbox inbox = new Inbox();
            List<DefaultMQPushConsumer> members = List.of(push(f, inbox), push(f, inbox));
            int share = Admin.QUEUES * Admin.BROKERS.size() / 2;
            for (DefaultMQPushConsumer member : members) {
                Check.eventually(() -> Check.equal((long) share, instanceOf(member).selectConsumer(f.group)
                    .consumerRunningInfo().getMqTable().keySet().stream()
                    .filter(queue -> queue.getTopic().equals(f.topic)).count()));
            }
            DefaultMQProducer producer = producer(f);
            for (String number : numbers(20).subList(0, 16)) {
                producer.send(message(f, number));
            }
            producer.send(numbers(20).subList(16, 20).stream().map(number -> message(f, number)).toList());
            Check.sameItems(numbers(20), inbox.take(20));
            Check.equal(Set.of(Admin.INGRESS), instanceOf(producer).getTopicRouteTable().get(f.topic).getBrokerDatas()
                .stream().flatMap(broker -> broker.getBrokerAddrs().values().stream()).collect(Collectors.toSet()));
        }));

        suite.test("remoting: an orderly consumer gets each queue in order", onTopic("NORMAL", f -> {
            DefaultMQProducer producer = producer(f);
            List<MessageQueue> queues = producer.fetchPublishMessageQueues(f.topic);
            for (String number : numbers(10)) {
                for (MessageQueue queue : queues) {
                    producer.send(message(f, number), queue);
                }
            }
            Map<MessageQueue, Inbox> inboxes = queues.stream().collect(Collectors.toMap(q -> q, q -> new Inbox()));
            DefaultMQPushConsumer consumer = pushConsumer(f);
            consumer.registerMessageListener((MessageListenerOrderly) (messages, context) -> {
                messages.forEach(message -> inboxes.get(context.getMessageQueue()).add(text(message)));
                return ConsumeOrderlyStatus.SUCCESS;
            });
            consumer.start();
            for (Inbox inbox : inboxes.values()) {
                Check.equal(numbers(10), inbox.take(10));
            }
        }));

        suite.test("remoting: a lite pull consumer goes on from what the group committed", onTopic("NORMAL", f -> {
            DefaultMQProducer producer = producer(f);
            for (List<String> round : List.of(numbers(12), List.of("later"))) {
                for (String text : round) {
                    producer.send(message(f, text));
                }
                DefaultLitePullConsumer consumer = litePull(f);
                Check.sameItems(round, poll(consumer, round.size()).stream().map(Ingress::text).toList());
                consumer.commit();
                consumer.shutdown();
                // Its last commits are one-way.
                Thread.sleep(2000);
            }
        }));

        suite.test("remoting: a check-back reaches the producer", onTopic("TRANSACTION", f -> {
            TransactionMQProducer producer = new TransactionMQProducer(f.group + "-producers");
            producer.setTransactionListener(new TransactionListener() {
                @Override
                public LocalTransactionState executeLocalTransaction(Message message, Object argument) {
                    return LocalTransactionState.UNKNOW;
                }

                @Override
                public LocalTransactionState checkLocalTransaction(MessageExt message) {
                    return LocalTransactionState.COMMIT_MESSAGE;
                }
            });
            start(f, producer);
            instanceOf(producer).updateTopicRouteInfoFromNameServer(f.topic);
            instanceOf(producer).sendHeartbeatToAllBrokerWithLock();
            producer.sendMessageInTransaction(message(f, "in doubt"), null);
            Check.equal("in doubt", text(poll(litePull(f), 1).get(0)));
        }));

        suite.oursAlone("remoting: a first send creates its topic", withNothing(f -> {
            producer(f).send(message(f, "first"));
            Check.equal("first", Fixture.text(receiveOne(f.simple())));
        }));

        suite.test("what remoting compresses is read intact over gRPC", onTopic("NORMAL", f -> {
            SimpleConsumer consumer = f.simple();
            DefaultMQProducer producer = producer(f);
            for (CompressionType codec : CompressionType.values()) {
                producer.setCompressType(codec);
                String body = codec.name().repeat(20_000);
                Message message = new Message(f.topic, "tag", "key", bytes(body));
                message.putUserProperty("colour", "青");
                String id = producer.send(message).getMsgId();
                MessageView read = receiveOne(consumer);
                Check.that(body.equals(Fixture.text(read)), codec + " has changed the body");
                Check.equal(List.of(id, Optional.of("tag"), List.of("key"), Map.of("colour", "青")), List.of(
                    read.getMessageId().toString(), read.getTag(), List.copyOf(read.getKeys()), read.getProperties()));
            }
        }));

        suite.test("what gRPC sends is read intact over remoting", onTopic("NORMAL", f -> {
            String body = "large enough to be worth compressing ".repeat(2000);
            String id = f.send(f.message(body).setTag("tag").setKeys("key").addProperty("colour", "青"))
                .getMessageId().toString();
            MessageExt read = poll(litePull(f), 1).get(0);
            Check.equal(List.of(body, id, "tag", "key", "青"),
                List.of(text(read), read.getMsgId(), read.getTags(), read.getKeys(), read.getUserProperty("colour")));
        }));
    }

    private static Message message(Fixture f, String text) {
        return new Message(f.topic, bytes(text));
    }

    private static String text(Message message) {
        return new String(message.getBody(), StandardCharsets.UTF_8);
    }

    private static MQClientInstance instanceOf(ClientConfig client) {
        return MQClientManager.getInstance().getOrCreateMQClientInstance(client);
    }

    private static <T extends ClientConfig> T configured(T client) {
        client.setNamesrvAddr(Admin.INGRESS);
        client.setInstanceName(Fixture.uniqueName("client"));
        client.setMqClientApiTimeout(TIMEOUT);
        client.setPollNameServerInterval(2000);
        return client;
    }

    private static DefaultMQProducer producer(Fixture f) throws Exception {
        return start(f, new DefaultMQProducer(f.group + "-producers"));
    }

    private static DefaultMQProducer start(Fixture f, DefaultMQProducer producer) throws Exception {
        configured(producer).setSendMsgTimeout(TIMEOUT);
        producer.setRetryTimesWhenSendFailed(0);
        producer.start();
        f.own(producer::shutdown);
        return producer;
    }

    private static DefaultMQPushConsumer pushConsumer(Fixture f) throws Exception {
        DefaultMQPushConsumer consumer = configured(new DefaultMQPushConsumer(f.group));
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.subscribe(f.topic, "*");
        f.own(consumer::shutdown);
        return consumer;
    }

    private static DefaultMQPushConsumer push(Fixture f, Inbox inbox) throws Exception {
        DefaultMQPushConsumer consumer = pushConsumer(f);
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
            messages.forEach(message -> inbox.add(text(message)));
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        consumer.start();
        return consumer;
    }

    private static DefaultLitePullConsumer litePull(Fixture f) throws Exception {
        DefaultLitePullConsumer consumer = configured(new DefaultLitePullConsumer(f.group));
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.setAutoCommit(false);
        consumer.subscribe(f.topic, "*");
        consumer.start();
        f.own(consumer::shutdown);
        return consumer;
    }

    private static List<MessageExt> poll(DefaultLitePullConsumer consumer, int count) throws Exception {
        List<MessageExt> polled = new ArrayList<>();
        Check.eventually(() -> {
            polled.addAll(consumer.poll(1000));
            Check.that(polled.size() >= count, "expected " + count + " messages but got " + polled.size());
        });
        return polled;
    }
}

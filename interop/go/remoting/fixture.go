package main

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

var (
	ctx        = context.Background()
	brokerAddr = os.Getenv("BROKER_ADDR")
	nameServer = primitive.NewPassthroughResolver([]string{os.Getenv("NAMESRV_ADDR")})
	serial     atomic.Int32

	sharedAdmin = sync.OnceValue(func() admin.Admin { return must(admin.NewAdmin(admin.WithResolver(nameServer))) })
)

// A fixture is one case's own topic, consumer group and producer. The producer writes to each queue in turn.
type fixture struct {
	topic, group string
	producer     rocketmq.Producer
}

func uniqueName(kind string) string {
	return fmt.Sprintf("go-%s-%d", kind, serial.Add(1))
}

func newFixture(queues int) *fixture {
	f := &fixture{topic: uniqueName("topic"), group: uniqueName("group")}
	if queues > 0 {
		createTopic(f.topic, queues)
	}
	f.producer = must(rocketmq.NewProducer(producerOptions()...))
	check(f.producer.Start())
	return f
}

func createTopic(topic string, queues int) {
	check(sharedAdmin().CreateTopic(ctx, admin.WithTopicCreate(topic), admin.WithBrokerAddrCreate(brokerAddr),
		admin.WithReadQueueNums(queues), admin.WithWriteQueueNums(queues)))
	awaitRoute(topic)
}

func awaitRoute(topic string) {
	eventually(topic+" has a route", func() bool {
		_, err := sharedAdmin().FetchPublishMessageQueues(ctx, topic)
		return err == nil
	})
}

func producerOptions() []producer.Option {
	return []producer.Option{
		producer.WithNsResolver(nameServer), producer.WithInstanceName(uniqueName("client")),
		producer.WithGroupName(uniqueName("producers")), producer.WithRetry(0), producer.WithSendMsgTimeout(patience),
	}
}

func (f *fixture) consumerOptions(more ...consumer.Option) []consumer.Option {
	return append([]consumer.Option{
		consumer.WithNsResolver(nameServer), consumer.WithInstance(uniqueName("client")),
		consumer.WithGroupName(f.group), consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset),
	}, more...)
}

func (f *fixture) message(text string) *primitive.Message {
	return primitive.NewMessage(f.topic, []byte(text))
}

func (f *fixture) send(messages ...*primitive.Message) *primitive.SendResult {
	result := must(f.producer.SendSync(ctx, messages...))
	equal(primitive.SendOK, result.Status)
	return result
}

func (f *fixture) sendAll(texts ...string) {
	for _, text := range texts {
		f.send(f.message(text))
	}
}

// A delivery is a message as a push consumer was handed it.
type delivery struct {
	text, topic, id string
	retries         int32
	waited          time.Duration
	properties      map[string]string
}

// An inbox is a push consumer, and what it has been handed in order of arrival.
type inbox struct {
	rocketmq.PushConsumer
	arrived chan delivery
}

type verdict func(context.Context, *primitive.MessageExt) consumer.ConsumeResult

func accept(context.Context, *primitive.MessageExt) consumer.ConsumeResult {
	return consumer.ConsumeSuccess
}

// push starts a consumer of the whole topic that accepts every message.
func (f *fixture) push(options ...consumer.Option) *inbox {
	return f.pushWith(consumer.MessageSelector{}, accept, options...)
}

func (f *fixture) pushWith(selector consumer.MessageSelector, decide verdict, options ...consumer.Option) *inbox {
	box := &inbox{must(rocketmq.NewPushConsumer(f.consumerOptions(options...)...)), make(chan delivery, 1000)}
	check(box.Subscribe(f.topic, selector,
		func(ctx context.Context, batch ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
			m := batch[0]
			waited := time.Duration(m.StoreTimestamp-m.BornTimestamp) * time.Millisecond
			box.arrived <- delivery{
				string(m.Body), m.Topic, m.MsgId, m.ReconsumeTimes, waited, m.GetProperties(),
			}
			return decide(ctx, m), nil
		}))
	check(box.Start())
	return box
}

func (box *inbox) take(count int) (taken []delivery) {
	for len(taken) < count {
		select {
		case next := <-box.arrived:
			taken = append(taken, next)
		case <-time.After(patience):
			panic(fmt.Sprintf("expected %d messages but got %v", count, textsOf(taken)))
		}
	}
	return taken
}

// expect takes the next messages, which must be these in any order.
func (box *inbox) expect(texts ...string) {
	sameItems(texts, textsOf(box.take(len(texts))))
}

func (box *inbox) expectNoMore() {
	select {
	case extra := <-box.arrived:
		panic("did not expect " + extra.text)
	case <-time.After(2 * time.Second):
	}
}

func textsOf(deliveries []delivery) (texts []string) {
	for _, each := range deliveries {
		texts = append(texts, each.text)
	}
	return texts
}

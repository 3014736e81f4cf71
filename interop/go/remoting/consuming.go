package main

import (
	"fmt"
	"sync/atomic"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

var consumingCases = []testCase{
	{name: "a push consumer gets the backlog and then what is new", queues: 4, smoke: true, run: func(f *fixture) {
		f.sendAll(numbers(0, 40)...)
		box := f.push()
		box.expect(numbers(0, 40)...)
		f.sendAll("new")
		box.expect("new")
	}},
	{name: "an orderly consumer gets a queue in order", queues: 1, run: func(f *fixture) {
		f.sendAll(numbers(0, 50)...)
		equal(numbers(0, 50), textsOf(f.push(consumer.WithConsumerOrder(true)).take(50)))
	}},
	{name: "each member of a broadcasting group gets every message", queues: 2, run: func(f *fixture) {
		broadcasting := consumer.WithConsumerModel(consumer.BroadCasting)
		members := []*inbox{f.push(broadcasting), f.push(broadcasting)}
		f.sendAll(numbers(0, 10)...)
		for _, member := range members {
			member.expect(numbers(0, 10)...)
		}
	}},
	{name: "a push consumer gets only the tags that it names", queues: 1, smoke: true, run: func(f *fixture) {
		for _, tag := range []string{"other", "Aa", "BB", "last"} {
			f.send(f.message(tag).WithTag(tag))
		}
		f.pushWith(consumer.MessageSelector{Type: consumer.TAG, Expression: "Aa || last"}, accept).expect("Aa", "last")
	}},
	{name: "a tag may be outside ASCII, where Go's hash differs from Java's", queues: 1, oursAlone: true, run: func(f *fixture) {
		f.send(f.message("tagged").WithTag("标签"))
		f.pushWith(consumer.MessageSelector{Type: consumer.TAG, Expression: "标签"}, accept).expect("tagged")
	}},
	{name: "a push consumer gets only what its SQL92 filter accepts", queues: 1, run: func(f *fixture) {
		for _, size := range []string{"1", "10", "3", "100"} {
			message := f.message(size)
			message.WithProperty("size", size)
			f.send(message)
		}
		box := f.pushWith(consumer.MessageSelector{Type: consumer.SQL92, Expression: "size > 5"}, accept)
		box.expect("10", "100")
		box.expectNoMore()
	}},
	{name: "a pull consumer reads from an offset, and its commit is resumed from", queues: 1, run: func(f *fixture) {
		f.sendAll(numbers(0, 6)...)
		puller := must(rocketmq.NewPullConsumer(f.consumerOptions()...))
		check(puller.Subscribe(f.topic, consumer.MessageSelector{}))
		check(puller.Start())
		queue := must(sharedAdmin().FetchPublishMessageQueues(ctx, f.topic))[0]
		pulled := must(puller.PullFrom(ctx, queue, 2, 2))
		equal(primitive.PullFound, pulled.Status)
		equal("2", string(pulled.GetMessageExts()[0].Body))
		equal(int64(0), must(puller.OffsetForTimestamp(queue, 1)))

		check(puller.UpdateOffset(queue, pulled.NextBeginOffset))
		check(puller.PersistOffset(ctx, f.topic))
		check(puller.Shutdown())
		f.push().expect("4", "5")
	}},
	{name: "consumers share the queues, and take back those of a closed connection", queues: 4, run: func(f *fixture) {
		var firstShare, secondShare atomic.Int32
		first := f.push(f.recordShare(&firstShare))
		eventually("the first has every queue", func() bool { return firstShare.Load() == 4 })
		second := f.push(f.recordShare(&secondShare))
		eventually("each has half", func() bool { return firstShare.Load() == 2 && secondShare.Load() == 2 })

		f.sendAll(numbers(0, 20)...)
		second.take(10)
		// This client never unregisters, so to the broker its shutdown is a death.
		check(second.Shutdown())
		eventually("the first has every queue again", func() bool { return firstShare.Load() == 4 })

		// What the second had not committed may come again.
		missing := map[string]bool{}
		for i := range 4 {
			missing[fmt.Sprint("late ", i)] = true
			f.sendAll(fmt.Sprint("late ", i))
		}
		for len(missing) > 0 {
			delete(missing, first.take(1)[0].text)
		}
	}},
}

// recordShare allocates queues as usual, and stores how many of the topic's the consumer got.
func (f *fixture) recordShare(share *atomic.Int32) consumer.Option {
	return consumer.WithStrategy(
		func(group, client string, queues []*primitive.MessageQueue, members []string) []*primitive.MessageQueue {
			mine := consumer.AllocateByAveragely(group, client, queues, members)
			if len(queues) > 0 && queues[0].Topic == f.topic {
				share.Store(int32(len(mine)))
			}
			return mine
		})
}

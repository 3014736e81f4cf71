package main

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

var featureCases = []testCase{
	{name: "a message that keeps failing is retried, then becomes a dead letter", queues: 1, run: func(f *fixture) {
		box := f.pushWith(consumer.MessageSelector{}, failSoon, consumer.WithMaxReconsumeTimes(2))
		f.sendAll("poison")
		for retries, each := range box.take(3) {
			equal([]any{"poison", f.topic, int32(retries)}, []any{each.text, each.topic, each.retries})
		}
		deadLetters := &fixture{topic: "%DLQ%" + f.group, group: uniqueName("group")}
		awaitRoute(deadLetters.topic)
		deadLetters.push().expect("poison")
		box.expectNoMore()
	}},
	{name: "a message with a delay level waits that long", queues: 1, run: func(f *fixture) {
		f.send(f.message("delayed").WithDelayTimeLevel(2))
		equal(true, f.push().take(1)[0].waited >= 5*time.Second)
	}},
	{name: "transactions are committed, rolled back and checked", queues: 1, run: func(f *fixture) {
		decider := &byBody{}
		sender := must(rocketmq.NewTransactionProducer(decider, producerOptions()...))
		check(sender.Start())
		// The broker learns of this producer only from a heartbeat, and those are 30 s apart.
		eventually("the broker checks back", func() bool {
			must(sender.SendMessageInTransaction(ctx, f.message("unknown rollback")))
			return decider.checked.Load()
		})
		for _, verdicts := range []string{"rollback", "commit", "unknown commit"} {
			must(sender.SendMessageInTransaction(ctx, f.message(verdicts)))
		}
		box := f.push()
		box.expect("commit", "unknown commit")
		box.expectNoMore()
	}},
	{name: "a request gets its reply", queues: 1, run: func(f *fixture) {
		f.pushWith(consumer.MessageSelector{}, func(_ context.Context, request *primitive.MessageExt) consumer.ConsumeResult {
			reply := must(consumer.CreateReplyMessage(request, nil))
			reply.Body = append([]byte("re: "), request.Body...)
			// This fails until a heartbeat has told the broker of the asker, who then asks again.
			_, _ = f.producer.SendSync(ctx, reply)
			return consumer.ConsumeSuccess
		})
		eventually("a reply comes", func() bool {
			reply, err := f.producer.Request(ctx, 5*time.Second, f.message("ping"))
			return err == nil && string(reply.Body) == "re: ping"
		})
	}},
	{name: "a traced producer's send reaches the trace topic", queues: 1, run: func(f *fixture) {
		tracing := producer.WithTrace(&primitive.TraceConfig{Access: primitive.Local, Resolver: nameServer})
		f.producer = must(rocketmq.NewProducer(append(producerOptions(), tracing)...))
		check(f.producer.Start())
		sent := f.send(f.message("traced"))
		traces := &fixture{topic: "RMQ_SYS_TRACE_TOPIC", group: f.group}
		equal(true, strings.Contains(traces.push().take(1)[0].text, sent.MsgID))
	}},
}

func failSoon(ctx context.Context, _ *primitive.MessageExt) consumer.ConsumeResult {
	options, _ := primitive.GetConcurrentlyCtx(ctx)
	options.DelayLevelWhenNextConsume = 1
	return consumer.ConsumeRetryLater
}

// byBody decides a transaction by the first word of its body, and a check by the last.
type byBody struct{ checked atomic.Bool }

var states = map[string]primitive.LocalTransactionState{
	"commit": primitive.CommitMessageState, "rollback": primitive.RollbackMessageState, "unknown": primitive.UnkonwnState,
}

func (*byBody) ExecuteLocalTransaction(message *primitive.Message) primitive.LocalTransactionState {
	return states[strings.Fields(string(message.Body))[0]]
}

func (decider *byBody) CheckLocalTransaction(message *primitive.MessageExt) primitive.LocalTransactionState {
	decider.checked.Store(true)
	words := strings.Fields(string(message.Body))
	return states[words[len(words)-1]]
}

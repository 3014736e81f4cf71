package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

var sendingCases = []testCase{
	{name: "a message is read back as it was sent", queues: 1, smoke: true, run: func(f *fixture) {
		message := f.message("héllo, 世界").WithTag("greeting").WithKeys([]string{"key"})
		message.WithProperty("mood", "glad 🙂")
		sent := f.send(message)
		read := f.push().take(1)[0]
		equal([]string{"héllo, 世界", f.topic, sent.MsgID, "greeting", "key", "glad 🙂"}, []string{
			read.text, read.topic, read.id, read.properties["TAGS"], read.properties["KEYS"], read.properties["mood"],
		})
	}},
	{name: "asynchronous sends arrive", queues: 4, smoke: true, run: func(f *fixture) {
		outcomes := make(chan error, 50)
		for _, text := range numbers(0, 50) {
			check(f.producer.SendAsync(ctx, func(_ context.Context, _ *primitive.SendResult, err error) {
				outcomes <- err
			}, f.message(text)))
		}
		for range 50 {
			check(<-outcomes)
		}
		f.push().expect(numbers(0, 50)...)
	}},
	{name: "one-way sends arrive", queues: 2, smoke: true, run: func(f *fixture) {
		for _, text := range numbers(0, 10) {
			check(f.producer.SendOneWay(ctx, f.message(text)))
		}
		f.push().expect(numbers(0, 10)...)
	}},
	{name: "a batch becomes separate messages", queues: 1, smoke: true, run: func(f *fixture) {
		f.send(f.message("0"), f.message("1"), f.message("2"))
		equal(int64(3), f.send(f.message("3")).QueueOffset)
		f.push().expect(numbers(0, 4)...)
	}},
	{name: "a large body travels compressed and arrives whole", queues: 1, smoke: true, run: func(f *fixture) {
		body := strings.Repeat("compressible ", 10_000)
		message := f.message(body)
		f.send(message)
		equal(true, message.Compress)
		f.push().expect(body)
	}},
	{name: "the first send creates a topic", smoke: true, run: func(f *fixture) {
		f.sendAll("first")
		awaitRoute(f.topic)
		f.push().expect("first")
	}},
	{name: "the admin client lists topics and groups, and deletes a topic", queues: 3, run: func(f *fixture) {
		listed := func() bool { return slices.Contains(must(sharedAdmin().FetchAllTopicList(ctx)).TopicList, f.topic) }
		equal(true, listed())
		equal(3, len(must(sharedAdmin().FetchPublishMessageQueues(ctx, f.topic))))
		equal([]string{"DefaultCluster"}, must(sharedAdmin().FetchClusterList(f.topic)))

		box := f.push()
		f.sendAll("makes the group")
		box.take(1)
		check(box.Shutdown())
		groups := must(sharedAdmin().GetAllSubscriptionGroup(ctx, brokerAddr, 30*time.Second))
		equal(f.group, groups.SubscriptionGroupTable[f.group].GroupName)

		check(sharedAdmin().DeleteTopic(ctx, admin.WithTopicDelete(f.topic), admin.WithBrokerAddrDelete(brokerAddr)))
		equal(false, listed())
	}},
}

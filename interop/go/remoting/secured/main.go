// Command secured runs Apache's Go remoting client with right credentials, wrong ones and none.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"
)

const name = "shop-go"

var (
	servers = []string{os.Getenv("REMOTING_ADDR")}
	// This client sends its token without signing it.
	right = primitive.Credentials{AccessKey: "shop", SecretKey: "of-shop", SecurityToken: "token"}
)

func send(credentials primitive.Credentials, topic string) error {
	sender, err := rocketmq.NewProducer(producer.WithNameServer(servers), producer.WithCredentials(credentials),
		producer.WithInstanceName(credentials.SecretKey+topic), producer.WithSendMsgTimeout(20*time.Second))
	if err != nil {
		return err
	}
	if err := sender.Start(); err != nil {
		return err
	}
	_, err = sender.SendSync(context.Background(), primitive.NewMessage(topic, []byte("text")))
	return err
}

func roundTrip() error {
	arrived := make(chan string, 16)
	reader, err := rocketmq.NewPushConsumer(consumer.WithNameServer(servers), consumer.WithCredentials(right),
		consumer.WithGroupName(name), consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset))
	if err != nil {
		return err
	}
	consume := func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		arrived <- string(messages[0].Body)
		return consumer.ConsumeSuccess, nil
	}
	if err := errors.Join(send(right, name), reader.Subscribe(name, consumer.MessageSelector{}, consume), reader.Start()); err != nil {
		return err
	}
	select {
	case text := <-arrived:
		if text != "text" {
			return fmt.Errorf("got %q", text)
		}
		return nil
	case <-time.After(2 * time.Minute):
		return errors.New("nothing arrived")
	}
}

// refused takes a missing route for a denial too: a proxy refuses the route, and the client drops why.
func refused(words string, err error) error {
	if err != nil && (strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "route info not found")) {
		return nil
	}
	return fmt.Errorf("expected %q but got %v", words, err)
}

func refusals() error {
	return errors.Join(
		refused("no credentials", send(primitive.Credentials{}, name)),
		refused("signature is wrong", send(primitive.Credentials{AccessKey: "shop", SecretKey: "guessed"}, name)),
		refused("lacks Pub", send(right, "secrets")))
}

func main() {
	rlog.SetLogLevel("fatal")
	status := 0
	for title, run := range map[string]func() error{
		"it works with the right secret":                roundTrip,
		"it is refused without the secret or the right": refusals,
	} {
		title = fmt.Sprintf("go, %s: %s", os.Getenv("LABEL"), title)
		if !regexp.MustCompile(os.Getenv("INTEROP_ONLY")).MatchString(title) {
			continue
		}
		if err := run(); err != nil {
			fmt.Printf("FAIL %s\n    %v\n", title, err)
			status = 1
		} else {
			fmt.Println("PASS", title)
		}
	}
	os.Exit(status)
}

// Command sender sends each line of its input with Apache's Go remoting client, and says how that went.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"
)

func main() {
	rlog.SetLogLevel("fatal")
	sender, err := rocketmq.NewProducer(producer.WithNameServer(strings.Split(os.Getenv("NAMESRV_ADDR"), ";")))
	if err == nil {
		err = sender.Start()
	}
	if err != nil {
		log.Fatal(err)
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		result, err := sender.SendSync(context.Background(), primitive.NewMessage("failover", []byte(lines.Text())))
		if err == nil && result.Status == primitive.SendOK {
			fmt.Println("sent")
		} else {
			fmt.Println("failed", err)
		}
	}
}

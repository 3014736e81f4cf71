// Command remoting runs Apache's Go remoting client against the server on NAMESRV_ADDR, and prints
// a line for each case as interop/run counts them.
package main

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/rocketmq-client-go/v2/rlog"
)

// How long to wait for something that must happen. The client renews routes only every 30 s.
const patience = 120 * time.Second

// A testCase runs on a new topic of so many queues, or on none, and fails by panicking.
type testCase struct {
	name   string
	queues int
	smoke  bool
	// We differ from Apache here on purpose.
	oursAlone bool
	run       func(*fixture)
}

func main() {
	rlog.SetLogLevel("fatal")
	only := regexp.MustCompile(os.Getenv("INTEROP_ONLY"))
	smoke := os.Getenv("INTEROP_SMOKE") != ""

	var running sync.WaitGroup
	var failed atomic.Bool
	for _, each := range slices.Concat(sendingCases, consumingCases, featureCases) {
		name := "go: " + each.name
		if !only.MatchString(name) || smoke && !each.smoke {
			continue
		}
		if each.oursAlone && os.Getenv("INTEROP_AGAINST") == "apache" {
			fmt.Println("SKIP", name, "(ours alone)")
			continue
		}
		running.Add(1)
		go func() {
			defer running.Done()
			defer func() {
				if cause := recover(); cause != nil {
					failed.Store(true)
					fmt.Printf("FAIL %s\n    %v\n", name, cause)
				}
			}()
			each.run(newFixture(each.queues))
			fmt.Println("PASS", name)
		}()
	}
	running.Wait()
	if failed.Load() {
		os.Exit(1)
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func equal[T any](expected, actual T) {
	if !reflect.DeepEqual(expected, actual) {
		panic(fmt.Sprintf("expected %.300v but got %.300v", fmt.Sprint(expected), fmt.Sprint(actual)))
	}
}

func sameItems(expected, actual []string) {
	equal(slices.Sorted(slices.Values(expected)), slices.Sorted(slices.Values(actual)))
}

func eventually(what string, holds func() bool) {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			panic("gave up waiting until " + what)
		}
	}
}

// numbers returns the texts of the numbers from the first up to the second.
func numbers(from, to int) (texts []string) {
	for i := from; i < to; i++ {
		texts = append(texts, fmt.Sprint(i))
	}
	return texts
}

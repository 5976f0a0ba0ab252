// Stock keeps a copy of a warehouse's totals in SQLite, from a topic of changes that must each be applied exactly once.
// See README.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

const topic = "stock"

// change is the content of a message, as JSON.
type change struct {
	Item  string `json:"item"`
	Delta int    `json:"delta"`
}

// totals is the stock of each item. As JSON it is the topic's snapshot.
type totals map[string]int

func (t totals) String() string {
	var parts []string
	for _, item := range slices.Sorted(maps.Keys(t)) {
		parts = append(parts, fmt.Sprintf("%q=%d", item, t[item]))
	}
	return strings.Join(parts, " ")
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil && !errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, "stock:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	usage := errors.New("usage: stock produce|consume [flags]; -h lists the flags")
	if len(args) == 0 {
		return usage
	}
	flags := flag.NewFlagSet("stock "+args[0], flag.ExitOnError)
	var command func() error
	switch args[0] {
	case "produce":
		var p producer
		flags.StringVar(&p.url, "api", "http://127.0.0.1:8003", "the backend API's address")
		flags.StringVar(&p.apiKey, "api-key", "dev", "the backend API's key")
		flags.Uint64Var(&p.count, "count", 1000, "how many changes to add")
		flags.Uint64Var(&p.snapshotEvery, "snapshot-every", 100, "changes between snapshots; 0 for none")
		flags.DurationVar(&p.interval, "interval", 20*time.Millisecond, "the pause between changes")
		command = func() error { return p.run(ctx) }
	case "consume":
		url := flags.String("url", "ws://127.0.0.1:8002", "the gateway's address")
		token := flags.String("token", "warehouse", "the login token")
		db := flags.String("db", "stock.db", "the SQLite file")
		command = func() error { return consume(ctx, *url, *token, *db) }
	default:
		return usage
	}
	if err := flags.Parse(args[1:]); err != nil || flags.NArg() > 0 {
		return usage
	}
	return command()
}

// Feed keeps a full-text index of all messages in SQLite, from the archive's feed. See README.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	interrupted := ctx.Err() != nil
	stop()
	if err != nil && !interrupted {
		fmt.Fprintln(os.Stderr, "feed:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	usage := errors.New("usage: feed follow [flags], or feed search [flags] WORD...; -h lists the flags")
	if len(args) == 0 {
		return usage
	}
	flags := flag.NewFlagSet("feed "+args[0], flag.ExitOnError)
	path := flags.String("db", "feed.db", "the SQLite file")
	var command func(*index) error
	switch args[0] {
	case "follow":
		var f follower
		flags.StringVar(&f.url, "api", "http://127.0.0.1:8003", "the backend API's address")
		flags.StringVar(&f.apiKey, "api-key", "dev", "the backend API's key")
		flags.DurationVar(&f.pause, "pause", time.Second, "the wait after an empty page, or a failure to get one")
		command = func(x *index) error { return f.run(ctx, x) }
	case "search":
		command = func(x *index) error {
			hits, err := x.search(ctx, flags.Args())
			for _, h := range hits {
				fmt.Printf("%s  %s to %s: %q\n", time.UnixMilli(h.sentAt).Format(time.DateTime), h.sender, h.receiver, h.content)
			}
			return err
		}
	default:
		return usage
	}
	if err := flags.Parse(args[1:]); err != nil || (flags.NArg() > 0) != (args[0] == "search") {
		return usage
	}

	x, err := openIndex(ctx, *path)
	if err != nil {
		return fmt.Errorf("open %s: %w", *path, err)
	}
	defer x.db.Close()
	return command(x)
}

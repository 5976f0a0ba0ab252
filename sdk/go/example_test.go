package holdfast_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

// With "holdfast dev" running, where the token is the user ID.
func Example() {
	client := holdfast.New(holdfast.Config{
		URL:   "ws://127.0.0.1:8002",
		Token: holdfast.StaticToken("alice"),
		OnUpdate: func(_ context.Context, u holdfast.Update) error {
			if m := u.Message; m != nil {
				fmt.Printf("%s: %q\n", m.From, m.Content)
			}
			return nil
		},
	})
	defer client.Close()

	if _, err := client.Send(context.Background(), holdfast.Message{To: holdfast.User("bob"), Content: "hello"}); err != nil {
		log.Print(err)
		return
	}
	<-client.Done() // Receive until the client is kicked or replaced.
}

func ExampleClient_Subscribe() {
	client := holdfast.New(holdfast.Config{
		URL:   "ws://127.0.0.1:8002",
		Token: holdfast.StaticToken("alice"),
		OnUpdate: func(_ context.Context, u holdfast.Update) error {
			switch {
			case u.Begin != nil && u.Begin.Snapshot != nil:
				fmt.Printf("%s is now %q\n", u.Cursor.Stream, u.Begin.Snapshot)
			case u.Begin != nil && u.Begin.Lost():
				fmt.Printf("%s has a hole: %v\n", u.Cursor.Stream, u.Begin.Reason)
			case u.Message != nil:
				fmt.Printf("%s changes by %q\n", u.Cursor.Stream, u.Message.Content)
			}
			return nil
		},
	})
	defer client.Close()

	err := client.Subscribe(context.Background(), "stock", holdfast.Replay)
	if errors.Is(err, holdfast.PermissionDenied) {
		fmt.Println("the token has no right to this topic")
	}
}

func ExampleClient_History() {
	client := holdfast.New(holdfast.Config{URL: "ws://127.0.0.1:8002", Token: holdfast.StaticToken("alice")})
	defer client.Close()

	for before := uint64(0); ; {
		page, err := client.History(context.Background(), holdfast.Group("team"), before, 50)
		if err != nil {
			log.Print(err)
			return
		}
		for _, entry := range page.Entries {
			before = entry.Cursor.Seq
			if m := entry.Message; m != nil {
				fmt.Printf("%s: %q\n", m.From, m.Content)
			}
		}
		if !page.More {
			return
		}
	}
}

func ExampleClient_OpenList() {
	client := holdfast.New(holdfast.Config{URL: "ws://127.0.0.1:8002", Token: holdfast.StaticToken("alice"), FromHead: true})
	defer client.Close()

	list, err := client.OpenList(context.Background(), holdfast.ListOptions{OnChange: func(l *holdfast.List) {
		state := l.State()
		fmt.Println(state.TotalUnread, "unread")
		for _, c := range state.Conversations {
			fmt.Printf("%s (%d)\n", c.ID, c.Unread)
		}
	}})
	if err != nil {
		log.Print(err)
		return
	}
	defer list.Close()
	<-client.Done()
}

func ExampleClient_OpenTimeline() {
	client := holdfast.New(holdfast.Config{URL: "ws://127.0.0.1:8002", Token: holdfast.StaticToken("alice"), FromHead: true})
	defer client.Close()

	ctx, peer := context.Background(), holdfast.User("bob")
	timeline, err := client.OpenTimeline(ctx, peer, holdfast.TimelineOptions{OnChange: func(t *holdfast.Timeline) {
		for _, m := range t.State().Messages {
			fmt.Printf("%s: %q\n", m.From, m.Content)
		}
		if err := t.MarkRead(ctx); err != nil {
			log.Print(err)
		}
	}})
	if err != nil {
		log.Print(err)
		return
	}
	defer timeline.Close()

	sent, err := client.Send(ctx, holdfast.Message{To: peer, Content: "helo"})
	if err == nil {
		err = client.Edit(ctx, peer, sent, "hello", nil)
	}
	if err != nil {
		log.Print(err)
	}
}

func ExampleClient_OpenOutbox() {
	client := holdfast.New(holdfast.Config{URL: "ws://127.0.0.1:8002", Token: holdfast.StaticToken("alice")})
	defer client.Close()

	ctx := context.Background()
	outbox, err := client.OpenOutbox(ctx, holdfast.OutboxDir("outbox/alice"), holdfast.OutboxOptions{
		OnResult: func(m holdfast.OutboxMessage) {
			if m.State == holdfast.OutboxFailed {
				fmt.Printf("%q has failed: %v\n", m.Content, m.Err)
			}
		},
	})
	if err == nil {
		_, err = outbox.Send(ctx, holdfast.Message{To: holdfast.User("bob"), Content: "hello"})
	}
	if err != nil {
		log.Print(err)
		return
	}
	<-client.Done() // If the process ends first, the next one sends the message.
}

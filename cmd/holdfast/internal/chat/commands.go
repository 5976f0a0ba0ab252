package chat

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

const (
	historyPage = 20
	typingText  = "typing"
)

var (
	errQuit  = errors.New("quit")
	errUsage = errors.New("usage")

	errNoRecipient = errors.New("there is no recipient yet; choose one with /to bob, or start with --to bob")
)

// command is a line that starts with a slash. One without about is left out of the help, where another's mentions it.
type command struct {
	name, args, about string
	run               action
}

// action runs a command with the rest of its line.
type action func(c *chat, ctx context.Context, rest string) error

func commands() []command {
	return []command{
		{"/to", "WHERE", "choose where plain lines go", (*chat).setRecipient},
		{"/msg", "WHERE TEXT", "send one message elsewhere", (*chat).message},
		{"/typing", "[WHERE]", "send an ephemeral \"typing\"", (*chat).typing},
		{"/sub", "TOPIC [replay|snapshot|latest]", "follow a topic", (*chat).subscribe},
		{"/unsub", "TOPIC", "stop following it", (*chat).unsubscribe},
		{"/history", "[WHERE]", "show the newest entries; for a user, your inbox", (*chat).history},
		{"/list", "[hidden]", "list your conversations, or the hidden ones", (*chat).list},
		{"/show", "[WHERE]", "show the newest messages of a conversation", (*chat).show},
		{"/members", "[GROUP]", "list a group's members", (*chat).members},
		{"/more", "", "show the next page of any of those four", (*chat).showMore},
		{"/read", "[WHERE]", "mark a conversation as read", (*chat).markRead},
		{"/reply", "SEQ TEXT", "answer a message", (*chat).reply},
		{"/edit", "SEQ TEXT", "change a message of yours", (*chat).edit},
		{"/recall", "SEQ", "take it back", (*chat).recall},
		{"/react", "SEQ KEY", "react to a message; /unreact undoes it", reaction((*holdfast.Client).React)},
		{"/unreact", "SEQ KEY", "", reaction((*holdfast.Client).Unreact)},
		{"/mute", "[WHERE]", "leave it out of the total; /unmute undoes it", setting(settings{Muted: new(true)})},
		{"/unmute", "[WHERE]", "", setting(settings{Muted: new(false)})},
		{"/pin", "[WHERE]", "list it first; /unpin undoes it", setting(settings{Pinned: new(true)})},
		{"/unpin", "[WHERE]", "", setting(settings{Pinned: new(false)})},
		{"/hide", "[WHERE]", "hide it until its next message, or /unhide", setting(settings{Hidden: new(true)})},
		{"/unhide", "[WHERE]", "", setting(settings{Hidden: new(false)})},
		{"/block", "[USER]", "refuse a user's messages; /unblock undoes it", setting(settings{Blocked: new(true)})},
		{"/unblock", "[USER]", "", setting(settings{Blocked: new(false)})},
		{"/leave", "GROUP", "leave a group", (*chat).leave},
		{"/watch", "USER", "be told when a user is online, until /unwatch", (*chat).watch},
		{"/unwatch", "USER", "", (*chat).unwatch},
		{"/call", "TYPE [DATA]", "run an application command, type 1000 or more", (*chat).call},
		{"/wait", "[DURATION]", "in a pipe, keep receiving: for 5s, say, or until interrupted", (*chat).wait},
		{"/help", "", "show this", (*chat).help},
		{"/quit", "", "leave, as at the end of input", func(*chat, context.Context, string) error { return errQuit }},
	}
}

// Help describes what a line of input can be.
func Help() string {
	var b strings.Builder
	for _, cmd := range commands() {
		if cmd.about != "" {
			fmt.Fprintf(&b, "  %-36s %s\n", cmd.name+" "+cmd.args, cmd.about)
		}
	}
	b.WriteString("WHERE is a user ID, group:ID or topic:ID, in double quotes if it has spaces.\n")
	b.WriteString("The conversation system has the messages without a sender.\n")
	b.WriteString("SEQ is the number after #, of a message in the conversation that /to has chosen.\n")
	b.WriteString("Any other line is a message. Start it with // to send a leading slash.")
	return b.String()
}

// execute runs one line, within --timeout unless it is /wait.
func (c *chat) execute(ctx context.Context, line string) error {
	name, rest, _ := strings.Cut(line, " ")
	if name != "/wait" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.opts.Timeout)
		defer cancel()
	}
	switch {
	case strings.TrimSpace(line) == "":
		return nil
	case !strings.HasPrefix(line, "/"), strings.HasPrefix(line, "//"):
		return c.send(ctx, holdfast.Message{To: c.to, Content: strings.TrimPrefix(line, "/")})
	}
	for _, cmd := range commands() {
		if cmd.name != name {
			continue
		}
		err := cmd.run(c, ctx, rest)
		if errors.Is(err, errUsage) {
			return fmt.Errorf("usage: %s %s", cmd.name, cmd.args)
		}
		return err
	}
	return fmt.Errorf("there is no command %s; see /help", name)
}

// cutWord splits off the first word, which may be in double quotes, and the space after it.
func cutWord(s string) (word, rest string) {
	s = strings.TrimLeft(s, " ")
	if quoted, err := strconv.QuotedPrefix(s); err == nil && s[0] == '"' {
		word, _ = strconv.Unquote(quoted) // QuotedPrefix has checked it.
		return word, strings.TrimPrefix(s[len(quoted):], " ")
	}
	word, rest, _ = strings.Cut(s, " ")
	return word, rest
}

// onlyWord returns the word in s, or "" if it has none. More than one is a usage error.
func onlyWord(s string) (string, error) {
	word, rest := cutWord(s)
	if strings.TrimSpace(rest) != "" {
		return "", errUsage
	}
	return word, nil
}

// parseAddress reads a stream's name, or else a user ID.
func parseAddress(word string) (holdfast.Stream, error) {
	if word == "" {
		return "", errUsage
	}
	stream := holdfast.Stream(word)
	if id := stream.ID(); stream != holdfast.User(id) && stream != holdfast.Group(id) && stream != holdfast.Topic(id) {
		stream = holdfast.User(word)
	}
	_, _, err := protocol.ParseStream(string(stream))
	return stream, err
}

// optionalAddress reads "[WHERE]".
func (c *chat) optionalAddress(rest string) (holdfast.Stream, error) {
	word, err := onlyWord(rest)
	if word == "" {
		return c.to, err
	}
	return parseAddress(word)
}

func (c *chat) setRecipient(_ context.Context, rest string) error {
	word, err := onlyWord(rest)
	if err != nil {
		return err
	}
	to, err := c.conversation(rest)
	if word == "" {
		return errUsage
	} else if err != nil {
		return err
	}
	c.to = to
	c.print.notice("lines now go to %s", to)
	return nil
}

func (c *chat) message(ctx context.Context, rest string) error {
	word, text := cutWord(rest)
	if text == "" {
		return errUsage
	}
	to, err := parseAddress(word)
	if err != nil {
		return err
	}
	return c.send(ctx, holdfast.Message{To: to, Content: text})
}

func (c *chat) typing(ctx context.Context, rest string) error {
	to, err := c.optionalAddress(rest)
	if err != nil {
		return err
	}
	return c.send(ctx, holdfast.Message{To: to, Content: typingText, Ephemeral: true})
}

func (c *chat) send(ctx context.Context, m holdfast.Message) error {
	switch m.To {
	case "":
		return errNoRecipient
	case holdfast.System:
		return errors.New("system takes no messages; a user of that name is user:system")
	}
	at, err := c.client.Send(ctx, m)
	switch {
	case err != nil:
		return fmt.Errorf("send to %s: %w", m.To, err)
	case m.Ephemeral:
	case !c.receives(m.To):
		c.print.notice("stored as %s #%d", at.Stream, at.Seq)
	default:
		c.sent[at.Stream] = at.Seq
	}
	return nil
}

var recoveries = map[string]holdfast.Recovery{
	"":         holdfast.Replay,
	"replay":   holdfast.Replay,
	"snapshot": holdfast.FromSnapshot,
	"latest":   holdfast.LatestOnly,
}

func (c *chat) subscribe(ctx context.Context, rest string) error {
	word, rest := cutWord(rest)
	recovery, ok := recoveries[strings.TrimSpace(rest)]
	if word == "" || !ok {
		return errUsage
	}
	topic := holdfast.Topic(strings.TrimPrefix(word, "topic:"))
	c.change(func() { delete(c.replayed, topic) })
	err := c.client.Subscribe(ctx, topic.ID(), recovery)
	if c.topics[topic] = err == nil; err != nil {
		return fmt.Errorf("follow %s: %w", topic, err)
	}
	c.awaitReplay(ctx, topic)
	c.print.notice("following %s", topic)
	return nil
}

func (c *chat) unsubscribe(ctx context.Context, rest string) error {
	word, err := onlyWord(rest)
	if word == "" || err != nil {
		return errUsage
	}
	topic := holdfast.Topic(strings.TrimPrefix(word, "topic:"))
	if !c.topics[topic] {
		return fmt.Errorf("you are not following %s", topic)
	}
	delete(c.topics, topic)
	if err := c.client.Unsubscribe(ctx, topic.ID()); err != nil {
		return fmt.Errorf("leave %s: %w", topic, err)
	}
	c.print.notice("left %s", topic)
	return nil
}

func (c *chat) history(ctx context.Context, rest string) error {
	stream, err := c.optionalAddress(rest)
	if err != nil {
		return err
	}
	if stream == "" || stream == holdfast.User(stream.ID()) {
		stream = holdfast.User(c.client.UserID())
	}
	return c.showPage(ctx, holdfast.Cursor{Stream: stream})
}

func (c *chat) showMore(ctx context.Context, _ string) error {
	if c.more == nil {
		return errors.New("there is no more to show; start with /history, /list, /show or /members")
	}
	return c.more(ctx)
}

func (c *chat) showPage(ctx context.Context, before holdfast.Cursor) error {
	page, err := c.client.History(ctx, before.Stream, before.Seq, historyPage)
	if err != nil {
		return fmt.Errorf("history of %s: %w", before.Stream, err)
	}
	for _, entry := range slices.Backward(page.Entries) {
		c.print.update(entry)
	}
	c.more = nil
	if page.More && len(page.Entries) > 0 {
		c.more = func(ctx context.Context) error { return c.showPage(ctx, page.Entries[len(page.Entries)-1].Cursor) }
		c.print.notice("/more shows older entries of %s", before.Stream)
	} else {
		c.print.notice("%s has nothing older", before.Stream)
	}
	return nil
}

func (c *chat) call(ctx context.Context, rest string) error {
	word, data := cutWord(rest)
	kind, err := strconv.ParseInt(word, 10, 32)
	if err != nil {
		return errUsage
	}
	reply, err := c.client.Call(ctx, int32(kind), []byte(data))
	if err != nil {
		return fmt.Errorf("command %d: %w", kind, err)
	}
	c.print.line("[reply %d] %s", kind, reply)
	return nil
}

func (c *chat) wait(ctx context.Context, rest string) error {
	var over <-chan time.Time
	if rest = strings.TrimSpace(rest); rest != "" {
		d, err := time.ParseDuration(rest)
		if err != nil || d < 0 {
			return errUsage
		}
		over = time.After(d)
	}
	select {
	case <-over:
	case <-ctx.Done():
	}
	return nil
}

func (c *chat) help(context.Context, string) error {
	for line := range strings.SplitSeq(Help(), "\n") {
		c.print.line("%s", line)
	}
	return nil
}

package chat_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-im/holdfast/cmd/holdfast/internal/chat"
	holdfast "github.com/holdfast-im/holdfast/sdk/go"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// output is what a run has printed, without the times of day.
type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

var timeOfDay = regexp.MustCompile(` \d\d:\d\d:\d\d`)

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return timeOfDay.ReplaceAllString(o.buf.String(), "")
}

type run struct {
	t              *testing.T
	stdout, stderr output
	result         chan error
}

func start(ctx context.Context, t *testing.T, opts chat.Options, stdin io.Reader) *run {
	r := &run{t: t, result: make(chan error, 1)}
	opts.Timeout = chat.DefaultTimeout
	go func() { r.result <- chat.Run(ctx, opts, stdin, &r.stdout, &r.stderr) }()
	return r
}

// pipe runs to the end of the input, which must succeed.
func pipe(t *testing.T, opts chat.Options, input string) *run {
	t.Helper()
	r := start(t.Context(), t, opts, strings.NewReader(input))
	if err := <-r.result; err != nil {
		t.Fatalf("%v, after:\n%s", err, &r.stderr)
	}
	return r
}

func (r *run) await(o *output, text string) {
	r.t.Helper()
	testenv.Eventually(r.t, fmt.Sprintf("%q", text), func() error {
		if !strings.Contains(o.String(), text) {
			return fmt.Errorf("stdout:\n%sstderr:\n%s", &r.stdout, &r.stderr)
		}
		return nil
	})
}

func (r *run) printed(lines ...string) {
	r.t.Helper()
	if diff := cmp.Diff(strings.Join(lines, "\n")+"\n", r.stdout.String()); diff != "" {
		r.t.Errorf("stdout (-want +got):\n%s", diff)
	}
}

func TestAgainstDev(t *testing.T) {
	t.Parallel()
	addr := testenv.FreeAddr(t)
	testenv.Start(t, testenv.Build(t, "./cmd/holdfast"), "dev", "--listen", addr, "--api-listen", testenv.FreeAddr(t))
	testenv.Eventually(t, "the gateway", func() error {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			conn.Close()
		}
		return err
	})
	as := func(user, to string) chat.Options { return chat.Options{URL: "ws://" + addr, Token: user, To: to} }

	t.Run("a pipe is stored before it exits, and printed harmlessly", func(t *testing.T) {
		pipe(t, as("alice", "bob"), "one\n\n//two\n/msg carol aside\n\x1b[2Jthree")
		file := filepath.Join(t.TempDir(), "token")
		if err := os.WriteFile(file, []byte("bob\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		pipe(t, chat.Options{URL: "ws://" + addr, TokenFile: file}, "").printed(
			"[user:bob #1] alice -> bob: one",
			"[user:bob #2] alice -> bob: /two",
			`[user:bob #3] alice -> bob: \x1b[2Jthree`)
	})

	t.Run("topics and history", func(t *testing.T) {
		var input strings.Builder
		var all []string
		for n := 1; n <= 25; n++ {
			fmt.Fprintln(&input, n)
			all = append(all, fmt.Sprintf("[topic:t #%d] dave: %d", n, n))
		}
		pipe(t, as("dave", "topic:t"), input.String())
		pipe(t, as("erin", ""), "/sub t\n/unsub t\n").printed(all...)
		pipe(t, as("erin", ""), "/sub t snapshot\n").printed(all...)
		latest := pipe(t, as("erin", ""), "/sub topic:t latest\n")
		latest.printed(all[24])
		latest.await(&latest.stderr, "topic:t begins after #24; earlier messages are not shown")
		pipe(t, as("erin", ""), "/history topic:t\n/more\n").printed(append(all[5:], all[:5]...)...)
	})

	t.Run("a listener sees typing and messages until it is interrupted", func(t *testing.T) {
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		r := start(ctx, t, as("frank", ""), strings.NewReader("/sub ready\n/wait\n"))
		r.await(&r.stderr, "following topic:ready")
		pipe(t, as("grace", ""), "/to frank\n/typing\nhello\n")
		r.await(&r.stdout, "[user:frank] grace is typing")
		r.await(&r.stdout, "grace -> frank: hello")
		interrupt()
		if err := <-r.result; err != nil {
			t.Error(err)
		}
	})

	t.Run("a bad line is named, and the rest are sent", func(t *testing.T) {
		input := "hello\n/nope\n/sub\n/call 1000 x\n/msg group:none hi\n" + strings.Repeat("x", 100_000) + "\n/msg heidi fine\n"
		r := start(t.Context(), t, as("heidi", ""), strings.NewReader(input))
		if err := <-r.result; err == nil || err.Error() != "6 of 7 lines failed" {
			t.Errorf("got %v", err)
		}
		for _, want := range []string{
			"line 1: there is no recipient", "line 2: there is no command /nope", "line 3: usage: /sub TOPIC",
			"line 4: command 1000: unimplemented", "line 5: send to group:none", "line 6: the line is too long",
		} {
			r.await(&r.stderr, want)
		}
		pipe(t, as("heidi", ""), "").printed("[user:heidi #1] heidi -> heidi: fine")
	})

	t.Run("conversations are listed, shown and changed", func(t *testing.T) {
		now := func(user, to string) chat.Options {
			opts := as(user, to)
			opts.FromHead = true
			return opts
		}
		pipe(t, as("judy", "ken"), "one\ntwo\nthree\n/edit 1 \x1b[2Juno\n/recall #2\n")
		pipe(t, as("lena", "ken"), "hi\n")
		pipe(t, as("ken", "judy"), "/pin\n/react 3 +1\n/react 3 no\n/unreact 3 no\n/mute lena\n")
		list := pipe(t, now("ken", ""), "/list\n/show judy\n")
		list.printed(
			`user:judy (2 unread, pinned) #3 judy -> ken ("+1" x1): three`,
			"user:lena (1 unread, muted) #6 lena -> ken: hi",
			`[user:ken #1] judy -> ken (edited): \x1b[2Juno`,
			"[user:ken #2] judy -> ken (recalled)",
			`[user:ken #3] judy -> ken ("+1" x1): three`)
		list.await(&list.stderr, "2 unread in all")

		replay := pipe(t, as("ken", "lena"), "/read judy\n/unpin judy\n/hide judy\n/block judy\n/reply 6 hello\n")
		replay.await(&replay.stdout, "[user:ken #5] #2 is now judy -> ken (recalled)")
		replay.await(&replay.stdout, "ken -> lena (reply to lena): hello")
		replay.await(&replay.stderr, "you have read user:judy up to #3")
		replay.await(&replay.stderr, "the settings of user:judy are now: hidden, blocked")
		if got := pipe(t, now("ken", ""), "/list\n").stdout.String(); strings.Contains(got, "judy") {
			t.Errorf("the hidden conversation is listed:\n%s", got)
		}
		all := pipe(t, now("ken", ""), "/list hidden\n")
		all.await(&all.stdout, "user:judy (0 unread, hidden, blocked)")

		r := start(t.Context(), t, as("judy", "ken"), strings.NewReader("again\n/edit 99 x\n/edit 1\n/leave none\n/members none\n/read team\n/to system\nhi\n"))
		if err := <-r.result; err == nil {
			t.Error("no line failed")
		}
		for _, want := range []string{
			"user:ken has read up to #3", "line 1: send to user:ken: permission denied", "line 2: user:ken has no message #99",
			"line 3: usage: /edit SEQ TEXT", "line 5: members of group:none: ",
			"line 6: user:team has no messages; a group is written group:team", "line 8: system takes no messages",
		} {
			r.await(&r.stderr, want)
		}
	})

	t.Run("a long conversation is shown in pages, and its peer is watched", func(t *testing.T) {
		var input strings.Builder
		var all []string
		for n := 1; n <= 25; n++ {
			fmt.Fprintln(&input, n)
			all = append(all, fmt.Sprintf("[user:nina #%d] mia -> nina: %d", n, n))
		}
		pipe(t, as("mia", "nina"), input.String())
		opts := as("nina", "mia")
		opts.FromHead = true
		pipe(t, opts, "/show\n/more\n").printed(append(all[5:], all[:5]...)...)

		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		r := start(ctx, t, opts, strings.NewReader("/watch mia\n/wait\n"))
		pipe(t, as("mia", ""), "")
		r.await(&r.stdout, "[user:mia] online")
		pipe(t, opts, "/watch mia\n").printed("[user:mia] online")
		pipe(t, as("mia", ""), "/block nina\n")
		r.await(&r.stderr, "no longer watching user:mia: permission denied")
		interrupt()
		if err := <-r.result; err != nil {
			t.Error(err)
		}
	})

	t.Run("a replaced device is told", func(t *testing.T) {
		opts := as("ivan", "")
		opts.Device = "phone"
		r := start(t.Context(), t, opts, strings.NewReader("/wait\n"))
		r.await(&r.stderr, "connected as ivan")
		pipe(t, opts, "")
		if err := <-r.result; !errors.Is(err, holdfast.ErrReplaced) {
			t.Errorf("got %v", err)
		}
	})
}

func TestBadStart(t *testing.T) {
	t.Parallel()
	url := "ws://" + testenv.FreeAddr(t)
	for want, opts := range map[string]chat.Options{
		"give --token or --token-file": {URL: url},
		"not both":                     {URL: url, Token: "a", TokenFile: "b"},
		"no such file":                 {URL: url, TokenFile: filepath.Join(t.TempDir(), "none")},
		"--to: group ID is empty":      {URL: url, Token: "alice", To: "group:"},
		"ws://host:port":               {URL: strings.TrimPrefix(url, "ws://"), Token: "alice"},
		"connection refused":           {URL: url, Token: "alice"},
	} {
		t.Run(want, func(t *testing.T) {
			if err := <-start(t.Context(), t, opts, strings.NewReader("")).result; err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

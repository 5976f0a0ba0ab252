package holdfast_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	holdfast "github.com/holdfast-im/holdfast/sdk/go"
	"github.com/holdfast-im/holdfast/test/proxy"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// messenger is real servers, on which alice, bob and carol are in the group team.
type messenger struct {
	t       *testing.T
	ctx     context.Context
	cluster *rig.Cluster
	api     backend.BackendClient
	url     string
}

func newMessenger(t *testing.T, version rig.Version) *messenger {
	t.Helper()
	m := &messenger{t: t, cluster: rig.New(t).Of(version)}
	m.api, m.url = m.cluster.StateServer().API, m.cluster.Gateway("--command-rate", "0").URL
	var cancel context.CancelFunc
	m.ctx, cancel = context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	m.join("alice", "bob", "carol")
	return m
}

func (m *messenger) join(users ...string) {
	m.t.Helper()
	_, err := m.api.AddMembers(m.ctx, &backend.AddMembersRequest{GroupId: team.ID(), UserIds: users})
	must(m.t, err)
}

func (m *messenger) client(user string, cfg holdfast.Config) *holdfast.Client {
	if cfg.URL == "" {
		cfg.URL = m.url
	}
	cfg.Token = holdfast.StaticToken(m.cluster.Token(user))
	cfg.MinBackoff, cfg.MaxBackoff = time.Millisecond, 100*time.Millisecond
	client := holdfast.New(cfg)
	m.t.Cleanup(client.Close)
	return client
}

func (m *messenger) say(from *holdfast.Client, to holdfast.Stream, text string) holdfast.Cursor {
	m.t.Helper()
	stored, err := from.Send(m.ctx, holdfast.Message{To: to, Content: text})
	must(m.t, err)
	return stored
}

// screen is what one of alice's devices has drawn: the states that its OnChange callbacks last saw.
type screen struct {
	client *holdfast.Client

	mu        sync.Mutex
	list      holdfast.ListState
	timelines map[holdfast.Stream]holdfast.TimelineState
}

// openScreen loads all of the list and of two timelines, in small pages.
func (m *messenger) openScreen(cfg holdfast.Config) *screen {
	m.t.Helper()
	s := &screen{client: m.client("alice", cfg), timelines: map[holdfast.Stream]holdfast.TimelineState{}}
	list, err := s.client.OpenList(m.ctx, holdfast.ListOptions{PageSize: 2, OnChange: func(l *holdfast.List) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.list = l.State()
	}})
	must(m.t, err)
	for list.State().HasMore {
		must(m.t, list.LoadMore(m.ctx))
	}
	for _, conversation := range []holdfast.Stream{bob, team} {
		opts := holdfast.TimelineOptions{PageSize: 7, OnChange: func(t *holdfast.Timeline) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.timelines[conversation] = t.State()
		}}
		timeline, err := s.client.OpenTimeline(m.ctx, conversation, opts)
		must(m.t, err)
		for timeline.State().HasOlder {
			must(m.t, timeline.LoadOlder(m.ctx))
		}
	}
	return s
}

// differs returns an error unless the screen shows what the server tells another client of alice's. The screen may lack
// the end of the list or the start of a timeline, if it says that there is more.
func (s *screen) differs(ctx context.Context, alice *holdfast.Client) error {
	s.mu.Lock()
	list, timelines := s.list, maps.Clone(s.timelines)
	s.mu.Unlock()

	page, err := alice.Conversations(ctx, holdfast.ConversationQuery{})
	if err != nil {
		return err
	}
	want := holdfast.ListState{Conversations: page.Conversations, TotalUnread: page.TotalUnread, HasMore: list.HasMore}
	if list.HasMore {
		want.Conversations = want.Conversations[:min(len(want.Conversations), len(list.Conversations))]
	}
	ignored := cmpopts.IgnoreFields(holdfast.Conversation{}, "AsOf", "InboxAsOf")
	if diff := cmp.Diff(want, list, cmpopts.EquateEmpty(), ignored); diff != "" {
		return fmt.Errorf("the list (-server +screen):\n%s", diff)
	}
	for _, conversation := range []holdfast.Stream{bob, team} {
		page, err := alice.Messages(ctx, conversation, holdfast.MessageQuery{Limit: 500, After: new(uint64(0))})
		if err != nil {
			return err
		}
		got := timelines[conversation]
		if got.HasOlder && len(got.Messages) > 0 {
			page.Messages = page.Messages[max(0, len(page.Messages)-len(got.Messages)):]
		}
		if diff := cmp.Diff(page.Messages, got.Messages, cmpopts.EquateEmpty()); diff != "" {
			return fmt.Errorf("%s (-server +screen):\n%s", conversation, diff)
		}
	}
	return nil
}

// act has a user do one random thing in a conversation. It returns the refusals that the choice cannot have caused.
func act(ctx context.Context, random *rand.Rand, c *holdfast.Client, conversation holdfast.Stream) error {
	page, err := c.Messages(ctx, conversation, holdfast.MessageQuery{Limit: 4})
	if err != nil {
		return err
	}
	text, flag := strconv.Itoa(random.IntN(1000)), new(random.IntN(3) == 0)
	if len(page.Messages) == 0 {
		_, err = c.Send(ctx, holdfast.Message{To: conversation, Content: text})
		return err
	}
	m := page.Messages[random.IntN(len(page.Messages))]
	own := m.From == c.UserID()
	switch choice := random.IntN(14); {
	case choice < 3:
		return c.MarkRead(ctx, conversation, m.Cursor)
	case choice == 3:
		changes := []holdfast.SettingsChange{{Muted: flag}, {Pinned: flag}, {Hidden: flag}}
		return c.Configure(ctx, conversation, changes[random.IntN(len(changes))])
	case m.Recalled:
	case choice == 4 && own:
		return c.Edit(ctx, conversation, m.Cursor, text, nil)
	case choice <= 6 && own:
		return c.Recall(ctx, conversation, m.Cursor)
	case choice == 7:
		err = c.React(ctx, conversation, m.Cursor, "+1")
	case choice == 8:
		err = c.Unreact(ctx, conversation, m.Cursor, "+1")
	default:
		_, err = c.Send(ctx, holdfast.Message{To: conversation, Content: text, ReplyTo: m.Ref()})
		return err
	}
	if errors.Is(err, holdfast.FailedPrecondition) { // Its author has recalled it meanwhile.
		return nil
	}
	return err
}

// Alice has a phone without a store and a laptop with one, both behind proxies that keep cutting them off. She and her
// peers act at random and at once. After each round both screens must show what the server has.
func TestScreensEqualTheServer(t *testing.T) {
	t.Parallel()
	const rounds, actions = 12, 12 // actions for each user in a round
	m := newMessenger(t, rig.Today)
	var cuts atomic.Int32
	device := func(seed uint64, cfg holdfast.Config) holdfast.Config {
		cfg.URL = throughCuts(t, m.url, seed, 3000)
		cfg.OnState = func(e holdfast.StateEvent) {
			if e.CloseCode == 1006 {
				cuts.Add(1)
			}
		}
		return cfg
	}
	commits := 0
	disk := &store{cursors: map[holdfast.Stream]holdfast.Cursor{}, commit: func(_ holdfast.Update, save func()) error {
		if commits++; commits%70 != 20 {
			save()
		}
		if commits%70 == 20 || commits%70 == 50 {
			return errors.New("the disk is busy")
		}
		return nil
	}}
	phoneConfig, laptopConfig := device(1, holdfast.Config{FromHead: true}), device(2, holdfast.Config{Store: disk})
	phone, laptop := m.openScreen(phoneConfig), m.openScreen(laptopConfig)

	alice := m.client("alice", holdfast.Config{})
	peers := []string{"bob", "carol", "dave", "erin"}
	clients := map[string]*holdfast.Client{}
	for _, user := range peers {
		clients[user] = m.client(user, holdfast.Config{})
	}
	for round := range uint64(rounds) {
		clients["alice"] = phone.client
		var group sync.WaitGroup
		for i, user := range slices.Sorted(maps.Keys(clients)) {
			choices := map[string][]holdfast.Stream{
				"alice": {bob, bob, team, team, "user:carol", "user:dave"}, "bob": {inbox, team}, "carol": {inbox, team},
				"dave": {inbox}, "erin": {inbox},
			}[user]
			group.Go(func() {
				random := rand.New(rand.NewPCG(round, uint64(i)))
				for range actions {
					if err := act(m.ctx, random, clients[user], choices[random.IntN(len(choices))]); err != nil {
						t.Errorf("round %d, %s: %v", round, user, err)
					}
				}
			})
		}
		switch round {
		case 3, 9: // The laptop restarts with its cursors, while the others act.
			laptop.client.Close()
			receive(t, laptop.client.Done())
			laptop = m.openScreen(laptopConfig)
		case 5: // Amendments of earlier messages now come without them.
			m.join("frank")
		}
		group.Wait()
		switch round {
		case 4:
			phone.client.Close()
			phone = m.openScreen(phoneConfig)
		case 7:
			must(t, phone.client.Leave(m.ctx, team))
			m.say(clients["bob"], team, "while she is away")
			m.join("alice")
		}
		for name, s := range map[string]*screen{"phone": phone, "laptop": laptop} {
			testenv.Eventually(t, fmt.Sprintf("the %s in round %d", name, round), func() error { return s.differs(m.ctx, alice) })
		}
	}
	if cuts.Load() < 10 {
		t.Errorf("only %d connections were cut", cuts.Load())
	}

	m.cluster.Redis.Do("FLUSHALL")
	m.join("alice", "bob")
	m.say(clients["bob"], inbox, "after the loss")
	m.say(clients["bob"], team, "after the loss")
	for name, s := range map[string]*screen{"phone": phone, "laptop": laptop} {
		testenv.Eventually(t, "the "+name+" after the loss of all data", func() error { return s.differs(m.ctx, alice) })
	}
}

func TestTimelineAroundAReplysParentAndMembers(t *testing.T) {
	t.Parallel()
	m := newMessenger(t, rig.Today)
	alice, peer := m.client("alice", holdfast.Config{FromHead: true}), m.client("bob", holdfast.Config{})
	var newest holdfast.Cursor
	for n := range 20 {
		var err error
		newest, err = peer.Send(m.ctx, holdfast.Message{To: team, ID: fmt.Sprint("m", n)})
		must(t, err)
	}
	_, err := alice.OpenTimeline(m.ctx, team, holdfast.TimelineOptions{Around: &holdfast.MessageRef{From: "bob", ID: "none"}})
	is(t, err, holdfast.NotFound)

	parent := &holdfast.MessageRef{From: "bob", ID: "m8"}
	timeline, err := alice.OpenTimeline(m.ctx, team, holdfast.TimelineOptions{PageSize: 5, Around: parent})
	must(t, err)
	state := timeline.State()
	isParent := func(m holdfast.StoredMessage) bool { return *m.Ref() == *parent }
	if !state.HasOlder || !state.HasNewer || !slices.ContainsFunc(state.Messages, isParent) {
		t.Fatalf("the timeline is %+v", state)
	}
	for timeline.State().HasNewer {
		must(t, timeline.LoadNewer(m.ctx))
	}
	must(t, timeline.MarkRead(m.ctx))

	first, err := peer.Members(m.ctx, team, 2, "")
	must(t, err)
	equal(t, 3, first.Total)
	equal(t, []holdfast.Member{{User: "alice", ReadSeq: newest.Seq}, {User: "bob", ReadSeq: newest.Seq}}, first.Members)
	second, err := peer.Members(m.ctx, team, 2, first.NextPageToken)
	must(t, err)
	equal(t, holdfast.MemberPage{Members: []holdfast.Member{{User: "carol"}}, Total: 3}, second)
}

func TestPresenceThroughAReconnectAndABlock(t *testing.T) {
	t.Parallel()
	m := newMessenger(t, rig.Today)
	cutter, addr := new(proxy.Proxy), testenv.FreeAddr(t)
	cutter.Forward(t, addr, strings.TrimPrefix(m.url, "ws://"), nil)
	presence := make(chan holdfast.Presence, 16)
	alice := m.client("alice", holdfast.Config{URL: "ws://" + addr, OnPresence: func(p holdfast.Presence) { presence <- p }})
	is(t, alice.Watch(m.ctx, "dave"), holdfast.PermissionDenied)

	_, err := m.api.Send(m.ctx, &backend.SendRequest{
		Message: &protocol.MessageCommand{Uuid: "u1", SenderId: "dave", ReceiverId: "alice"},
	})
	must(t, err)
	must(t, alice.Watch(m.ctx, "dave"))
	equal(t, holdfast.Presence{User: "dave"}, receive(t, presence))

	cutter.Cut()
	dave := m.client("dave", holdfast.Config{})
	must(t, dave.Connect(m.ctx))
	equal(t, holdfast.Presence{User: "dave", Online: true}, receive(t, presence))

	cutter.Cut()
	must(t, dave.Configure(m.ctx, inbox, holdfast.SettingsChange{Blocked: new(true)}))
	is(t, receive(t, presence).Err, holdfast.PermissionDenied)
	_, err = alice.Send(m.ctx, holdfast.Message{To: "user:dave"})
	is(t, err, holdfast.PermissionDenied)
}

func TestReleasedServersAreSaidToLackConversations(t *testing.T) {
	t.Parallel()
	m := newMessenger(t, rig.Released)
	alice := m.client("alice", holdfast.Config{FromHead: true, OnPresence: func(holdfast.Presence) {}})
	stored := m.say(alice, bob, "hello")
	second := func(_ any, err error) error { return err }
	for name, err := range map[string]error{
		"OpenList":      second(alice.OpenList(m.ctx, holdfast.ListOptions{})),
		"OpenTimeline":  second(alice.OpenTimeline(m.ctx, bob, holdfast.TimelineOptions{})),
		"Conversations": second(alice.Conversations(m.ctx, holdfast.ConversationQuery{})),
		"Messages":      second(alice.Messages(m.ctx, bob, holdfast.MessageQuery{})),
		"Members":       second(alice.Members(m.ctx, team, 0, "")),
		"a reply":       second(alice.Send(m.ctx, holdfast.Message{To: bob, ReplyTo: &holdfast.MessageRef{ID: "u1"}})),
		"MarkRead":      alice.MarkRead(m.ctx, bob, stored),
		"Recall":        alice.Recall(m.ctx, bob, stored),
		"Configure":     alice.Configure(m.ctx, bob, holdfast.SettingsChange{Muted: new(true)}),
		"Leave":         alice.Leave(m.ctx, team),
		"Watch":         alice.Watch(m.ctx, "bob"),
	} {
		t.Run(name, func(t *testing.T) { wantUpgradeError(t, err) })
	}
	equal(t, stored.Seq+1, m.say(alice, bob, "the reply was not stored").Seq)
}

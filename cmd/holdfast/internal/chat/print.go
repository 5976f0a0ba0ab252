package chat

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

// printer writes whole lines, with control characters escaped. It is safe for concurrent use.
type printer struct {
	mu             sync.Mutex
	stdout, stderr io.Writer
}

// line prints a message or a command's result to standard output.
func (p *printer) line(format string, args ...any) { p.write(p.stdout, fmt.Sprintf(format, args...)) }

// notice prints a status line to standard error.
func (p *printer) notice(format string, args ...any) {
	p.write(p.stderr, "* "+fmt.Sprintf(format, args...))
}

func (p *printer) write(w io.Writer, line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprintln(w, escape(line))
}

func (p *printer) update(u holdfast.Update) {
	at := fmt.Sprintf("[%s #%d]", u.Cursor.Stream, u.Cursor.Seq)
	switch {
	case u.Message != nil:
		p.line("%s %s %s", at, u.Message.SentAt.Format(time.TimeOnly), describe(u.Message))
	case u.Membership != nil:
		group := holdfast.Group(u.Membership.Group)
		if added := u.Membership.Added; len(added) > 0 {
			p.line("%s added to %s: %s", at, group, strings.Join(added, ", "))
		}
		if removed := u.Membership.Removed; len(removed) > 0 {
			p.line("%s removed from %s: %s", at, group, strings.Join(removed, ", "))
		}
	case u.Begin != nil:
		if u.Begin.Lost() {
			p.notice("%s continues after #%d, and messages may be missing (%v)", u.Cursor.Stream, u.Cursor.Seq, u.Begin.Reason)
		} else if u.Begin.Truncated {
			p.notice("%s begins after #%d; earlier messages are not shown", u.Cursor.Stream, u.Cursor.Seq)
		}
		if u.Begin.Snapshot != nil {
			p.line("%s snapshot: %s", at, u.Begin.Snapshot)
		}
	case u.Event != nil:
		p.event(at, u.Event)
	case u.Unknown != nil:
		p.line("%s an entry of unknown type %d", at, u.Unknown.Type)
	}
}

// event prints an amendment like a message. The other events are status.
func (p *printer) event(at string, e *holdfast.Event) {
	switch a, s := e.Amendment, e.Settings; {
	case a != nil && a.Message != nil:
		p.line("%s #%d is now %s", at, a.Seq, describe(a.Message))
	case a != nil && a.Recall:
		p.line("%s #%d was recalled", at, a.Seq)
	case a != nil:
		p.line("%s #%d has changed; /show has it", at, a.Seq)
	case e.Mark != nil:
		p.notice("you have read %s up to #%d", e.Conversation, e.Mark.ReadSeq)
	case e.Receipt != nil:
		p.notice("%s has read up to #%d", e.Conversation, e.Receipt.PeerReadSeq)
	case s != nil:
		set := strings.Join(settingNames(s.Pinned, s.Muted, !s.HiddenAt.IsZero(), s.Blocked), ", ")
		p.notice("the settings of %s are now: %s", e.Conversation, cmp.Or(set, "none"))
	case e.HistoryShown:
		p.notice("you can now read %s from before you joined", e.Conversation)
	}
}

func (p *printer) conversation(c holdfast.Conversation) {
	notes := append([]string{fmt.Sprintf("%d unread", c.Unread)}, settingNames(c.Pinned, c.Muted, c.Hidden, c.Blocked)...)
	line := fmt.Sprintf("%s (%s)", c.ID, strings.Join(notes, ", "))
	if m := c.Last; m != nil {
		line += fmt.Sprintf(" #%d %s %s", m.Cursor.Seq, m.SentAt.Format(time.TimeOnly), describe(&m.Message))
	}
	p.line("%s", line)
}

func settingNames(pinned, muted, hidden, blocked bool) (names []string) {
	for i, set := range []bool{pinned, muted, hidden, blocked} {
		if set {
			names = append(names, []string{"pinned", "muted", "hidden", "blocked"}[i])
		}
	}
	return names
}

func (p *printer) presence(e holdfast.Presence) {
	switch user := holdfast.User(e.User); {
	case e.Err != nil:
		p.notice("no longer watching %s: %v", user, e.Err)
	case e.Online:
		p.line("[%s] online", user)
	case e.LastSeen.IsZero():
		p.line("[%s] offline", user)
	default:
		p.line("[%s] offline since %s", user, e.LastSeen.Format(time.DateTime))
	}
}

func (p *printer) ephemeral(m holdfast.Message) {
	if m.Content == typingText {
		p.line("[%s] %s is typing", m.To, m.From)
	} else {
		p.line("[%s] (ephemeral) %s", m.To, describe(&m))
	}
}

// describe gives a message's sender and text. What has happened to it goes before the text, where the text cannot
// imitate it.
func describe(m *holdfast.Message) string {
	who := cmp.Or(m.From, string(holdfast.System))
	if m.To == holdfast.User(m.To.ID()) {
		who += " -> " + m.To.ID()
	}
	if m.Recalled {
		return who + " (recalled)"
	}
	var notes []string
	if m.ReplyTo != nil {
		notes = append(notes, "reply to "+cmp.Or(m.ReplyTo.From, string(holdfast.System)))
	}
	if !m.EditedAt.IsZero() {
		notes = append(notes, "edited")
	}
	for _, r := range m.Reactions {
		notes = append(notes, fmt.Sprintf("%q x%d", r.Key, len(r.Users)))
	}
	if len(notes) > 0 {
		who += " (" + strings.Join(notes, ", ") + ")"
	}
	if len(m.Extra) > 0 {
		return fmt.Sprintf("%s: %s (and %d extra bytes)", who, m.Content, len(m.Extra))
	}
	return who + ": " + m.Content
}

// escape quotes, as Go would, the characters that could move the terminal's cursor, start a line or reorder the text
// around them. Zero-width joiners stay, as emoji and some scripts need them.
func escape(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) || (r == utf8.RuneError && size == 1) {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(s[:size]), `"`))
		} else {
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

// escapedError escapes the text of an error, which may quote a server, before it is printed.
type escapedError struct{ error }

func (e escapedError) Error() string { return escape(e.error.Error()) }
func (e escapedError) Unwrap() error { return e.error }

package chat

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"testing"

	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

func TestEscape(t *testing.T) {
	for name, tc := range map[string]struct{ in, want string }{
		"plain text stays":   {`héllo "世界" \ %s`, `héllo "世界" \ %s`},
		"joined emoji stays": {"👩\u200d💻\ufffd", "👩\u200d💻\ufffd"},
		"escape sequence":    {"\x1b[2J\x1b]0;title\a", `\x1b[2J\x1b]0;title\a`},
		"forged line":        {"hi\r\n[user:bob #9]\u2028", `hi\r\n[user:bob #9]\u2028`},
		"C1 and delete":      {"\u009b31m\x7f\b", `\u009b31m\x7f\b`},
		"reordering":         {"a\u202eb\u2066", `a\u202eb\u2066`},
		"not UTF-8":          {"\x9b\xff", `\x9b\xff`},
	} {
		t.Run(name, func(t *testing.T) {
			if got := escape(tc.in); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestAddressAndText(t *testing.T) {
	for name, tc := range map[string]struct {
		in   string
		to   holdfast.Stream // empty: an error
		text string
	}{
		"user":            {"bob  hi there", "user:bob", " hi there"},
		"group":           {" group:a:b hi", "group:a:b", "hi"},
		"colon in a user": {"auth0:42 hi", "user:auth0:42", "hi"},
		"user topic":      {"topic", "user:topic", ""},
		"quoted":          {`"topic:my \"room\"" hi`, `topic:my "room"`, "hi"},
		"apostrophes":     {"'b' hi", "user:'b'", "hi"},
		"no ID":           {"group: hi", "", "hi"},
		"nothing":         {"", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			word, text := cutWord(tc.in)
			to, err := parseAddress(word)
			if text != tc.text || (err != nil) != (tc.to == "") || (err == nil && to != tc.to) {
				t.Errorf("got %q, %q, %v", to, text, err)
			}
		})
	}
}

func TestReadLine(t *testing.T) {
	r := bufio.NewReaderSize(strings.NewReader("\ufeffone\r\n"+strings.Repeat("x", 50)+"\n\nlast"), 16)
	for _, want := range []inputLine{{text: "one"}, {err: errLongLine}, {}, {text: "last"}, {err: io.EOF}} {
		if text, err := readLine(r); text != want.text || !errors.Is(err, want.err) {
			t.Fatalf("got %q, %v; want %+v", text, err, want)
		}
	}
}

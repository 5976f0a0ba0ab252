package wire

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const (
	// maxLeadingBytes bounds the empty lines before a request, which RFC 9112, 2.2 asks a server to skip.
	maxLeadingBytes = 16
	// whitespace is HTTP's optional whitespace, and the end of a line.
	whitespace = " \t\r\n"
)

// request is the request line and the header of an HTTP/1 request.
type request struct {
	method, target string
	major, minor   int
	header         []field
}

// field is a line of the header. A request has so few that a search costs less than a map would.
type field struct{ name, value string }

// requestStart returns the offset after any leading empty lines.
func requestStart(buf []byte) int {
	leading := buf[:min(len(buf), maxLeadingBytes)]
	return len(leading) - len(bytes.TrimLeft(leading, "\r\n"))
}

// Begun reports whether buf has the start of a request.
func Begun(buf []byte) bool { return requestStart(buf) < len(buf) }

// requestEnd returns the offset after the first empty line that follows a line end at or after from, or 0.
func requestEnd(buf []byte, from int) int {
	n := min(from, len(buf))
	for line := range bytes.Lines(buf[n:]) {
		whole := n > from // The first may be only the end of a line.
		n += len(line)
		if whole && (string(line) == "\r\n" || string(line) == "\n") {
			return n
		}
	}
	return 0
}

// parseRequest reads a request up to its empty line. It is not http.ReadRequest, which refuses a request for flaws in
// parts that a gateway never uses, such as a stray % in the path or a control character in a cookie.
func parseRequest(text string) (request, error) {
	line, fields, _ := strings.Cut(text, "\n")
	words := strings.Fields(line)
	if len(words) < 2 {
		return request{}, errors.New("its request line is incomplete")
	}
	r := request{method: words[0], target: words[1], header: make([]field, 0, min(strings.Count(fields, "\n"), 32))}
	var ok bool
	if r.major, r.minor, ok = http.ParseHTTPVersion(words[len(words)-1]); !ok {
		return request{}, errors.New("its request line has no HTTP version")
	}
	if fields = strings.TrimRight(fields, whitespace); strings.Contains(fields, "\n ") || strings.Contains(fields, "\n\t") {
		fields = unfold.Replace(fields)
	}
	for line := range strings.Lines(fields) {
		name, value, ok := strings.Cut(line, ":")
		if !ok {
			return request{}, fmt.Errorf("the header line %.40q has no colon", trim(line))
		}
		r.header = append(r.header, field{trim(name), value})
	}
	return r, nil
}

// unfold joins the lines of a field that is continued on the next (RFC 9112, 5.2).
var unfold = strings.NewReplacer("\r\n ", " ", "\r\n\t", " ", "\n ", " ", "\n\t", " ")

func trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return r == ' ' || r == '\t' || r == '\r' || r == '\n' })
}

// is reports whether the field has a name, in any case. Equal lengths rule out letters that only fold to ASCII.
func (f field) is(name string) bool {
	return len(f.name) == len(name) && strings.EqualFold(f.name, name)
}

// elements yields the elements of a field. They are the same however a proxy has split them over lines or joined them,
// and empty ones do not count (RFC 9110, 5.3 and 5.6.1).
func (r request) elements(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, f := range r.header {
			if !f.is(name) {
				continue
			}
			for element := range strings.SplitSeq(f.value, ",") {
				if element = trim(element); element != "" && !yield(element) {
					return
				}
			}
		}
	}
}

func (r request) list(name string) []string { return slices.Collect(r.elements(name)) }

// last returns the last element of a field, or "".
func (r request) last(name string) (last string) {
	for element := range r.elements(name) {
		last = element
	}
	return last
}

// has reports whether a field lists a token, in any case.
func (r request) has(name, token string) bool {
	for element := range r.elements(name) {
		if strings.EqualFold(element, token) {
			return true
		}
	}
	return false
}

// path returns the path of the target, which a proxy may send as a whole URL.
func (r request) path() string {
	u, err := url.ParseRequestURI(r.target)
	if err != nil {
		return ""
	}
	return u.Path
}

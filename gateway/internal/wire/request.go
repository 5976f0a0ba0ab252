package wire

import (
	"bytes"
	"errors"
	"fmt"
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
	header         http.Header
}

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
	r := request{method: words[0], target: words[1], header: http.Header{}}
	var ok bool
	if r.major, r.minor, ok = http.ParseHTTPVersion(words[len(words)-1]); !ok {
		return request{}, errors.New("its request line has no HTTP version")
	}
	for line := range strings.Lines(unfold.Replace(strings.TrimRight(fields, whitespace))) {
		name, value, ok := strings.Cut(line, ":")
		if !ok {
			return request{}, fmt.Errorf("the header line %.40q has no colon", strings.Trim(line, whitespace))
		}
		r.header.Add(strings.Trim(name, whitespace), strings.Trim(value, whitespace))
	}
	return r, nil
}

// unfold joins the lines of a field that is continued on the next (RFC 9112, 5.2).
var unfold = strings.NewReplacer("\r\n ", " ", "\r\n\t", " ", "\n ", " ", "\n\t", " ")

// list returns the elements of a field. It is the same however a proxy has split them over lines or joined them, and
// empty ones do not count (RFC 9110, 5.3 and 5.6.1).
func (r request) list(name string) (elements []string) {
	for _, value := range r.header.Values(name) {
		for element := range strings.SplitSeq(value, ",") {
			if element = strings.Trim(element, whitespace); element != "" {
				elements = append(elements, element)
			}
		}
	}
	return elements
}

// has reports whether a field lists a token, in any case.
func (r request) has(name, token string) bool {
	return slices.ContainsFunc(r.list(name), func(element string) bool { return strings.EqualFold(element, token) })
}

// path returns the path of the target, which a proxy may send as a whole URL.
func (r request) path() string {
	u, err := url.ParseRequestURI(r.target)
	if err != nil {
		return ""
	}
	return u.Path
}

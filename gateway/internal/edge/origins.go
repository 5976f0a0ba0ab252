package edge

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// maxOriginBytes bounds an entry, and a whole header. It is twice the longest name in the DNS, and limits the work of
// encoding an international one, which is quadratic.
const maxOriginBytes = 512

var (
	// originSyntax captures the scheme, the host and the port.
	originSyntax = regexp.MustCompile(`^([A-Za-z][-+.A-Za-z0-9]*)://(\[[^\]]+\]|[^\[\]/?#@:\s]*)(?::(\d*|\*))?/?$`)
	defaultPorts = map[string]string{"http": "80", "https": "443"}
	// hostNames encodes international names as browsers do.
	hostNames = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false))

	errOriginSyntax = errors.New("must be a scheme and a host without a path, such as https://example.com, capacitor://localhost or file://")
)

// origin is a web origin, spelled so that equal origins are equal values. The opaque origin, which is written "null",
// is the zero value.
type origin struct{ scheme, host, port string }

// Origins is an allow-list of web origins. An empty one allows all.
type Origins []origin

// ParseOrigins reads entries such as https://example.com. A * stands for any origin, any host, any subdomain
// (https://*.example.com) or any port. A scheme that is not the web's may stand alone, as file:// does, for all of its
// pages.
func ParseOrigins(entries []string) (Origins, error) {
	var origins Origins
	all := false
	for _, entry := range entries {
		text := strings.TrimSpace(entry)
		if strings.TrimSuffix(text, "/") == "*" {
			all = true
			continue
		}
		pattern, err := parsePattern(text)
		if err != nil {
			return nil, fmt.Errorf("origin %q %w", entry, err)
		}
		origins = append(origins, pattern)
	}
	if all {
		return nil, nil
	}
	return origins, nil
}

// Allow reports whether a request with this Origin header may connect. Clients other than browsers could forge it, so a
// request without one may. Where the header lists several origins, all must be allowed.
func (o Origins) Allow(header string) bool {
	if len(o) == 0 {
		return true
	} else if len(header) > maxOriginBytes {
		return false
	}
	for text := range strings.FieldsSeq(strings.ReplaceAll(header, ",", " ")) {
		page, err := parseOrigin(text)
		if err != nil || !slices.ContainsFunc(o, page.matches) {
			return false
		}
	}
	return true
}

func (o origin) matches(pattern origin) bool {
	suffix, wild := strings.CutPrefix(pattern.host, "*")
	return o.scheme == pattern.scheme &&
		(o.host == pattern.host || wild && strings.HasSuffix(o.host, suffix)) &&
		(o.port == pattern.port || pattern.port == "*")
}

func parsePattern(text string) (origin, error) {
	o, err := parseOrigin(text)
	switch {
	case err != nil, o == origin{}:
		return o, err
	case o.scheme == "ws", o.scheme == "wss":
		return o, errors.New("must be the origin of the page, such as https://example.com, not the address of the socket")
	case o.host == "" && (o.port != "" || defaultPorts[o.scheme] != ""):
		return o, errors.New("needs a host")
	case o.host == "":
		return origin{scheme: o.scheme, host: "*", port: "*"}, nil
	case o.host != "*" && strings.Contains(strings.TrimPrefix(o.host, "*."), "*"):
		return o, errors.New("may have a * only for its whole host, its subdomains or its port, as in https://*.example.com")
	default:
		return o, nil
	}
}

func parseOrigin(text string) (origin, error) {
	if strings.EqualFold(strings.TrimSuffix(text, "/"), "null") {
		return origin{}, nil
	}
	if len(text) > maxOriginBytes {
		return origin{}, errors.New("is too long")
	}
	parts := originSyntax.FindStringSubmatch(text)
	if parts == nil {
		return origin{}, errOriginSyntax
	}
	host, err := canonicalHost(parts[2])
	if err != nil {
		return origin{}, fmt.Errorf("has a bad host: %w", err)
	}
	o := origin{scheme: strings.ToLower(parts[1]), host: host, port: strings.TrimLeft(parts[3], "0")}
	if parts[3] == "" {
		o.port = defaultPorts[o.scheme]
	}
	return o, nil
}

func canonicalHost(host string) (string, error) {
	switch {
	case strings.HasPrefix(host, "["):
		addr, err := netip.ParseAddr(strings.Trim(host, "[]"))
		return "[" + addr.String() + "]", err
	case strings.ContainsFunc(host, func(r rune) bool { return r >= utf8.RuneSelf }):
		return hostNames.ToASCII(host)
	default:
		return strings.ToLower(host), nil
	}
}

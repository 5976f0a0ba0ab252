// Package edge decides who may connect: from which pages, from which addresses
// and how many. It does no I/O, and is safe for concurrent use.
package edge

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// Origins is an allow-list of web origins. An empty one allows all.
type Origins []string

// ParseOrigins reads entries such as https://example.com, https://*.example.com
// (any subdomain) and * (any origin).
func ParseOrigins(entries []string) (Origins, error) {
	var origins Origins
	for _, entry := range entries {
		origin := strings.TrimSuffix(strings.ToLower(strings.TrimSpace(entry)), "/")
		if origin == "*" || origin == "null" {
			origins = append(origins, origin)
			continue
		}
		u, err := url.Parse(origin)
		if err != nil || u.Host == "" || origin != u.Scheme+"://"+u.Host || strings.HasPrefix(u.Scheme, "ws") ||
			strings.Contains(strings.TrimPrefix(u.Host, "*."), "*") || strings.ContainsFunc(u.Host, func(r rune) bool { return r > '~' }) {
			return nil, fmt.Errorf("origin %q must be a page's scheme and ASCII host, such as https://example.com or https://*.example.com", entry)
		}
		// Browsers leave the default port out.
		origins = append(origins, strings.TrimSuffix(origin, map[string]string{"http": ":80", "https": ":443"}[u.Scheme]))
	}
	return origins, nil
}

// Allow reports whether a request with this Origin header may connect. Only
// browsers can be made to tell the truth, so a request without one may.
func (o Origins) Allow(origin string) bool {
	origin = strings.ToLower(origin)
	return len(o) == 0 || origin == "" || slices.ContainsFunc(o, func(allowed string) bool {
		before, after, wild := strings.Cut(allowed, "*")
		return allowed == origin || wild && strings.HasPrefix(origin, before) && strings.HasSuffix(origin[len(before):], after)
	})
}

// Package demo is the pages that `holdfast dev` serves: a messenger, and two users who resume next to a live topic. Their
// script is built from sdk/js/demo and committed, so that building Holdfast needs only Go.
//
// The package starts no goroutine: the topic moves only when an open page asks. The handler is safe for concurrent use.
package demo

import (
	"embed"
	"fmt"
	"html/template"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
)

//go:embed static
var static embed.FS

// Config says where the rest of Holdfast listens.
type Config struct {
	Gateway string // IP address and port, for clients
	TLS     bool   // the gateway speaks it
	API     string // host and port of the backend API
	APIKey  string
	// InMemory says that a restart loses everything, which the pages then explain.
	InMemory bool
}

// Handler serves the messenger at /, the other page at /resume, and what they need.
func Handler(config Config) (http.Handler, error) {
	gateway, err := netip.ParseAddrPort(config.Gateway)
	if err != nil {
		return nil, fmt.Errorf("gateway's address: %w", err)
	}
	index, err := template.ParseFS(static, "static/index.html")
	if err != nil {
		return nil, err
	}

	store := "redis"
	if config.InMemory {
		store = "memory"
	}
	page := func(name string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			socket, source, ok := gatewayURL(gateway, config.TLS, r.Host)
			if !ok {
				http.Error(w, "the Host header is not a host name or an IP address", http.StatusBadRequest)
				return
			}
			w.Header().Set("Content-Security-Policy", denyAllPolicy+
				"; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self' "+source)
			w.Header().Set("Content-Type", "text/html; charset=utf-8")
			// It fails only if the browser has gone.
			_ = index.Execute(w, struct{ Page, Gateway, Topic, Store string }{name, socket, topic, store})
		}
	}

	mux := http.NewServeMux()
	mux.Handle("GET /{$}", page("messenger"))
	mux.Handle("GET /resume", page("resume"))
	for _, name := range []string{"app.js", "base.css", "chat.css", "messenger.css", "resume.css", "icon.svg"} {
		mux.HandleFunc("GET /"+name, func(w http.ResponseWriter, r *http.Request) {
			http.ServeFileFS(w, r, static, "static/"+name)
		})
	}
	api := newBackend(config)
	for path, a := range map[string]action{"/tick": newTicker(api).tick, "/samples": addSamples(api), "/groups": makeGroup(api)} {
		mux.Handle("POST "+path, http.NewCrossOriginProtection().Handler(a))
	}

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", denyAllPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-cache")
		mux.ServeHTTP(w, r)
	}), nil
}

// denyAllPolicy is a Content-Security-Policy that allows nothing. It requires Trusted Types and permits no policy for
// them, so a script cannot turn a string into markup even by mistake.
const denyAllPolicy = "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

var hostName = regexp.MustCompile(`^[\w.-]+$`)

// gatewayURL returns where a browser that reached the page at pageHost finds the gateway, and the same as a source for
// the Content-Security-Policy.
func gatewayURL(gateway netip.AddrPort, tls bool, pageHost string) (socket, source string, ok bool) {
	scheme, host, port := "ws://", gateway.Addr().String(), fmt.Sprint(gateway.Port())
	if tls {
		scheme = "wss://"
	}
	if gateway.Addr().IsUnspecified() || tls { // A certificate is more often for localhost than for 127.0.0.1.
		host = (&url.URL{Host: pageHost}).Hostname()
	}
	socket = scheme + net.JoinHostPort(host, port)
	if addr, err := netip.ParseAddr(host); err == nil && addr.Is6() {
		return socket, scheme + "*:" + port, true // A policy has no way to write an IPv6 address.
	}
	return socket, socket, hostName.MatchString(host)
}

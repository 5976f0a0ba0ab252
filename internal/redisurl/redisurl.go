// Package redisurl reads the address of a Redis as Valkey's tools and the managed services print it. Its errors repeat
// no part of the address, since a password that was not encoded may end up in any of them.
package redisurl

import (
	"errors"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// Advice for the errors about a malformed URL.
const (
	EncodeAdvice = "percent-encode special characters in its password"
	HostAdvice   = "write host:port or [IPv6 address]:port, and each further one as addr=host:port"
)

// schemes says whether each scheme means TLS.
var schemes = map[string]bool{"redis": false, "rediss": true, "valkey": false, "valkeys": true}

// endpoint matches host:port, alone or before the options of a connection string.
var endpoint = regexp.MustCompile(`^([\w.-]+|\[[[:xdigit:]:.]+\]):\d+(,|$)`)

func malformed(problem string) error { return errors.New("the Redis URL " + problem) }

// Parse returns the redis:// or rediss:// URL, with go-redis's options, for any of:
//
//	valkeys://default:password@host:6379/0
//	redis-cli --tls -u redis://default:password@host:6379
//	host:6380,password=password,ssl=True,abortConnect=False
//
// A lone word before the @ is the password, as it is for valkey-cli. If hasPassword says that the caller has one from
// elsewhere, it is the user.
func Parse(text string, hasPassword bool) (*url.URL, error) {
	text = strings.TrimSpace(text)
	switch program, args, _ := strings.Cut(text, " "); {
	case program == "redis-cli", program == "valkey-cli":
		return parseCommand(strings.Fields(args), hasPassword)
	case endpoint.MatchString(text) && strings.Contains(text, ","):
		return parseConnectionString(text)
	case endpoint.MatchString(text): // Do not guess the scheme: a wrong guess would send the password unencrypted.
		return nil, malformed("must start with redis://, or with rediss:// if encryption in transit is on: host:port alone does not say which")
	default:
		return parseURL(text, false, hasPassword)
	}
}

// parseURL parses the URL form, and refuses what go-redis would misread. tls turns TLS on whatever the scheme.
func parseURL(text string, tls, hasPassword bool) (*url.URL, error) {
	name, _, found := strings.Cut(strings.ToLower(text), "://")
	secure, known := schemes[name]
	if !found || !known {
		return nil, malformed("must start with redis://, rediss://, valkey:// or valkeys://")
	}
	u, err := url.Parse(text)
	if err != nil {
		return nil, malformed("cannot be parsed; " + EncodeAdvice + ", and " + HostAdvice)
	}
	query, err := url.ParseQuery(u.RawQuery)
	switch {
	case err != nil || strings.Contains(text, "#") || strings.Contains(u.Path+u.RawQuery, "@") || strings.Contains(u.RawQuery, "+"):
		return nil, malformed("cannot be parsed; " + EncodeAdvice)
	case strings.Contains(u.Host, ",") || (strings.Count(u.Host, ":") > 1 && !strings.HasPrefix(u.Host, "[")):
		return nil, malformed("has a malformed host; " + HostAdvice)
	}

	noPassword := "auth_empty_password"
	if query.Has("master_name") { // The credentials before the host are then the sentinels'.
		noPassword = "sentinel_" + noPassword
	}
	if _, set := u.User.Password(); u.User != nil && !set && !hasPassword && !query.Has(noPassword) {
		u.User = url.UserPassword("", u.User.Username())
	}
	if tls, err = translateTLSOptions(query, tls || secure); err != nil {
		return nil, err
	}
	query.Del("family") // It tells ioredis to try IPv6 too, as Go always does.
	u.Scheme, u.RawQuery = scheme(tls), query.Encode()
	return u, nil
}

// translateTLSOptions replaces the options that guides for Python add to a URL, and reports whether to use TLS.
func translateTLSOptions(query url.Values, tls bool) (bool, error) {
	if query.Has("ssl") {
		ssl, err := strconv.ParseBool(query.Get("ssl"))
		if err != nil || (tls && !ssl) {
			return false, malformed("has an ssl option that is not true or false, or contradicts the rest")
		}
		tls = ssl
	}
	if query.Has("ssl_cert_reqs") {
		switch requirement := strings.TrimPrefix(strings.ToLower(query.Get("ssl_cert_reqs")), "cert_"); {
		case !tls:
			return false, malformed("must start with rediss:// for ssl_cert_reqs to have any effect")
		case requirement == "none":
			query.Set("skip_verify", "true")
		case requirement != "required" && requirement != "optional": // which are the same to a client
			return false, malformed("has an ssl_cert_reqs that is not required, optional or none")
		}
	}
	query.Del("ssl")
	query.Del("ssl_cert_reqs")
	return tls, nil
}

// parseCommand reads the arguments of redis-cli, as Upstash and Redis Cloud print them.
func parseCommand(args []string, hasPassword bool) (*url.URL, error) {
	var text string
	var tls bool
	for i := 0; i < len(args); i++ {
		switch {
		case args[i] == "--tls":
			tls = true
		case args[i] == "-u" && i+1 < len(args):
			i++
			text = strings.Trim(args[i], `'"`)
		default:
			return nil, malformed("is a command with arguments other than -u URL and --tls; write rediss://user:password@host:port, or redis:// without TLS")
		}
	}
	return parseURL(text, tls, hasPassword)
}

// parseConnectionString reads StackExchange.Redis's form, which Azure prints. Nothing in it is encoded.
func parseConnectionString(text string) (*url.URL, error) {
	parts := strings.Split(text, ",")
	u := &url.URL{Scheme: scheme(false), Host: parts[0]}
	var user, password string
	for _, option := range parts[1:] {
		name, value, _ := strings.Cut(option, "=")
		switch value = strings.TrimSpace(value); strings.ToLower(strings.TrimSpace(name)) {
		case "user":
			user = value
		case "password":
			password = value
		case "defaultdatabase":
			u.Path = "/" + value
		case "ssl":
			tls, err := strconv.ParseBool(value)
			if err != nil {
				return nil, malformed("has an ssl option that is not True or False")
			}
			u.Scheme = scheme(tls)
		case "", "abortconnect", "connectretry", "connecttimeout", "synctimeout", "asynctimeout": // These tune .NET's client.
		default:
			if _, _, err := net.SplitHostPort(option); err == nil {
				return nil, malformed("lists several hosts; start with redis://, and " + HostAdvice)
			}
			return nil, malformed("is a connection string with an option other than user, password, ssl and defaultDatabase")
		}
	}
	if user != "" || password != "" {
		u.User = url.UserPassword(user, password)
	}
	return u, nil
}

func scheme(tls bool) string {
	if tls {
		return "rediss"
	}
	return "redis"
}

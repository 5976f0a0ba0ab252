package redisx

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/holdfast-im/holdfast/internal/rawio"
	"github.com/holdfast-im/holdfast/internal/redisurl"
)

// The ways in which Redis is run.
const (
	Single   = "single"
	Sentinel = "sentinel"
	Cluster  = "cluster"
)

// These decide how soon a new master is found; see docs/redis.md.
const (
	dialTimeout   = time.Second // unless the URL has a dial_timeout
	lookupTimeout = time.Second // for a sentinel or a node to say who is master
	mapMaxAge     = time.Second // of a Cluster's map of slots, while it is in use
)

// idleConnections is how many connections a pool shrinks to, which is as many as a master's pipelines can use at once.
// go-redis has two pools for each server, and by default closes no spare connection. Both grow when Redis stalls,
// because a dial goes on after its caller has given up, and a batch takes the other pool while its own is dialling.
const idleConnections = 2*pipelineWorkers + 1

// pooledConnections is how many idle connections a client's two pools keep. Redis may have closed any of them, and only
// using one shows that, so a command that finds its connection closed is repeated that often.
func pooledConnections(client *redis.Client) int { return 2 * client.Options().MaxIdleConns }

// Connection says how to reach Redis.
type Connection struct {
	Mode                       string         // empty: Single
	URL                        string         // in any form that [redisurl.Parse] reads
	Password, SentinelPassword string         // if not empty, they replace the URL's
	Authorities                *x509.CertPool // nil: the system's
	Gate                       Gate           // may be nil
}

// NewClient returns a client, without connecting. Its errors quote no part of the URL, since a password that was not
// percent-encoded may end up in any part.
func NewClient(c Connection) (redis.UniversalClient, error) {
	c.Mode = cmp.Or(c.Mode, Single)
	build := map[string]func(string) (redis.UniversalClient, error){Single: c.single, Sentinel: c.sentinel, Cluster: c.cluster}[c.Mode]
	if build == nil {
		return nil, fmt.Errorf("--redis-mode must be single, sentinel or cluster, not %q", c.Mode)
	}
	// The credentials before the host are those of the server that it names.
	hasPassword := c.Password != ""
	if c.Mode == Sentinel {
		hasPassword = c.SentinelPassword != ""
	}
	u, err := redisurl.Parse(c.URL, hasPassword)
	if err != nil {
		return nil, err
	}
	if problem := c.urlProblem(u); problem != "" {
		return nil, errors.New("the Redis URL " + problem)
	}
	client, err := build(u.String())
	if err != nil {
		return nil, errors.New("the Redis URL " + c.parserProblem(err))
	}
	return client, nil
}

func (c Connection) single(rawURL string) (redis.UniversalClient, error) {
	o, err := redis.ParseURL(rawURL)
	if err != nil {
		return nil, err
	}
	o.Password = cmp.Or(c.Password, o.Password)
	o.Protocol = cmp.Or(o.Protocol, 2) // nothing here needs RESP3's pushes
	o.MaxIdleConns = cmp.Or(o.MaxIdleConns, max(idleConnections, o.MinIdleConns, o.PipelineMinIdleConns))
	o.ContextTimeoutEnabled, o.DisableIdentity, o.OnConnect = true, true, c.Gate.onConnect()
	// One retry is enough to replace a stale connection. Any further retry is up to the caller.
	o.MaxRetries = cmp.Or(o.MaxRetries, 1)
	o.Dialer, o.DialerRetries = c.dialer(o.TLSConfig, o.DialTimeout), 1
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return redis.NewClient(o), nil
}

func (c Connection) sentinel(rawURL string) (redis.UniversalClient, error) {
	o, err := redis.ParseFailoverURL(rawURL)
	if err != nil {
		return nil, err
	}
	o.Password, o.SentinelPassword = cmp.Or(c.Password, o.Password), cmp.Or(c.SentinelPassword, o.SentinelPassword)
	o.Protocol = cmp.Or(o.Protocol, 2)
	o.MaxIdleConns = cmp.Or(o.MaxIdleConns, max(idleConnections, o.MinIdleConns, o.PipelineMinIdleConns))
	o.ContextTimeoutEnabled, o.DisableIdentity, o.OnConnect = true, true, c.Gate.onConnect()
	o.Dialer, o.DialerRetries = c.dialer(o.TLSConfig, o.DialTimeout), 1
	// A dial includes asking the sentinels for the master. go-redis moves on from a silent sentinel only after two
	// reads have timed out, so the dial as a whole must be allowed longer than that.
	o.ReadTimeout, o.MaxRetries = cmp.Or(o.ReadTimeout, lookupTimeout), -1
	o.DialTimeout = 5 * max(o.DialTimeout, o.ReadTimeout, dialTimeout)
	// Dial one at a time, because go-redis leaks a connection to the sentinel for each dial that overlaps another.
	o.MaxConcurrentDials = cmp.Or(o.MaxConcurrentDials, 1)
	return redis.NewFailoverClient(o), nil
}

func (c Connection) cluster(rawURL string) (redis.UniversalClient, error) {
	o, err := redis.ParseClusterURL(rawURL)
	if err != nil {
		return nil, err
	}
	o.Password = cmp.Or(c.Password, o.Password)
	o.Protocol = cmp.Or(o.Protocol, 2)
	o.MaxIdleConns = cmp.Or(o.MaxIdleConns, max(idleConnections, o.MinIdleConns, o.PipelineMinIdleConns))
	o.ContextTimeoutEnabled, o.DisableIdentity, o.OnConnect = true, true, c.Gate.onConnect()
	o.Dialer, o.DialerRetries = c.dialer(o.TLSConfig, o.DialTimeout), 1
	o.ReadTimeout, o.ClusterStateReloadInterval = cmp.Or(o.ReadTimeout, lookupTimeout), mapMaxAge
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return redis.NewClusterClient(o), nil
}

// dialer returns a dial function. With TLS it accepts a certificate for the URL's host or for the server's own, since
// some installations share one certificate and others give each server its own.
func (c Connection) dialer(shared *tls.Config, timeout time.Duration) func(context.Context, string, string) (net.Conn, error) {
	plain := &net.Dialer{Timeout: cmp.Or(timeout, dialTimeout)}
	if shared == nil {
		return func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := plain.DialContext(ctx, network, addr)
			return rawio.Wrap(conn), err
		}
	}
	shared.RootCAs = c.Authorities
	own := shared.Clone()
	own.ServerName = ""
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := (&tls.Dialer{NetDialer: plain, Config: shared}).DialContext(ctx, network, addr)
		if _, misnamed := errors.AsType[x509.HostnameError](err); misnamed {
			return (&tls.Dialer{NetDialer: plain, Config: own}).DialContext(ctx, network, addr)
		}
		return conn, err
	}
}

// urlProblem says what in the URL contradicts the flags, or "". go-redis would ignore those parts, or panic.
func (c Connection) urlProblem(u *url.URL) string {
	query := u.Query()
	switch {
	case c.Authorities != nil && u.Scheme != "rediss":
		return "must start with rediss:// for --redis-ca-file to have any effect"
	case c.Mode == Sentinel && query.Get("master_name") == "":
		return "needs ?master_name=NAME with --redis-mode sentinel"
	case c.Mode != Sentinel && query.Has("master_name"):
		return "has a master_name, which needs --redis-mode sentinel"
	case c.Mode == Single && query.Has("addr"):
		return "has an addr, which needs --redis-mode sentinel or cluster"
	case c.Mode == Cluster && strings.Trim(u.Path, "/0") != "":
		return "names a database, but a Cluster has only database 0"
	}
	for _, option := range []string{"read_only", "replica_only", "route_by_latency", "route_randomly"} {
		if query.Has(option) {
			return "has the option " + option + ", but only masters can serve Holdfast"
		}
	}
	return ""
}

// parserProblem rewords an error of go-redis's parsers, which would quote the URL.
func (c Connection) parserProblem(err error) string {
	switch text := err.Error(); {
	case strings.HasPrefix(text, "redis: unexpected option"):
		return "has an option that is unknown with --redis-mode " + c.Mode + "; remove it, or " + redisurl.EncodeAdvice
	case strings.HasPrefix(text, "redis: unable to parse addr"):
		return "has a malformed addr; " + redisurl.HostAdvice
	case strings.HasPrefix(text, "redis: invalid database"), strings.HasPrefix(text, "redis: invalid URL path"):
		return "has a path that is not a database number"
	default:
		return "has an option whose value is not valid"
	}
}

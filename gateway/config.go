package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/gateway/internal/codec"
	"github.com/holdfast-im/holdfast/gateway/internal/codec/json"
	"github.com/holdfast-im/holdfast/gateway/internal/codec/protobuf"
	"github.com/holdfast-im/holdfast/gateway/internal/transport"
	"github.com/holdfast-im/holdfast/gateway/internal/transport/plain"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
)

// Config is a gateway's settings. Start from DefaultConfig.
type Config struct {
	// Listen is the address for clients.
	Listen string
	// PushListen is the address for StateServers and the operator.
	PushListen string
	// AdvertiseHost is where StateServers find the push port. Empty: the host of PushListen, or failing that the
	// address that they see the gateway come from.
	AdvertiseHost string
	// StateServers are host:port. A name stands for all of its addresses, and is looked up again and again.
	StateServers []string
	Keys         *clusterkey.Keyring

	// TLSCertFile and TLSKeyFile make Listen speak TLS 1.3. They are in PEM, and are read again when they change.
	TLSCertFile, TLSKeyFile string
	// MaxTLSHandshakes caps the TLS handshakes that are under way. 0: the default.
	MaxTLSHandshakes int

	// Standby leaves Listen unbound until a StateServer is reached, and waits for as long as another process holds it.
	Standby bool
	// Takeover takes Listen and its connections from the gateway that holds it.
	Takeover bool

	// IdleTimeout closes a client that has sent no frame for so long.
	IdleTimeout time.Duration
	// LoginTimeout is the time from accept to login, less what we keep the client waiting.
	LoginTimeout time.Duration
	// MaxHandshakeBytes bounds a client's opening request, cookies included. 0: the default.
	MaxHandshakeBytes int
	// MaxMessageBytes bounds a client's WebSocket message.
	MaxMessageBytes int
	// CommandRate is how many messages and pings a second are read from one client. 0: any.
	CommandRate int
	// LoginRate is how many logins a second are passed on, for all clients. 0: any.
	LoginRate int
	// BatchInterval is the least time between batches to a StateServer while calls overlap. Waiting saves CPU in every
	// tier, and adds about half of itself to a message's latency. 0: a batch is whatever has queued up.
	BatchInterval time.Duration

	// AllowedOrigins are the pages that may connect, such as https://*.example.com. Empty: all.
	AllowedOrigins []string
	// TrustedProxies are the addresses and ranges whose X-Forwarded-For is believed.
	TrustedProxies []string
	// ProxyProtocol requires a PROXY protocol header from TrustedProxies.
	ProxyProtocol bool
	// MaxConnections caps the clients. 0: what the limit on open files allows.
	MaxConnections int
	// MaxConnectionsPerAddress caps the clients of one IPv4 address or IPv6 /64. 0: any.
	MaxConnectionsPerAddress int
	// MaxUnfinishedBytes caps the memory that all partly received input may hold.
	MaxUnfinishedBytes int64

	// DrainRate is how many connections a second a drain closes.
	DrainRate int
	// DrainLead is how long a drain serves on while load balancers notice.
	DrainLead time.Duration
	// GracePeriod is the most that Run takes to return once its context ends.
	GracePeriod time.Duration

	// Log and Metrics may be nil.
	Log     *slog.Logger
	Metrics prometheus.Registerer

	// handoverWait is how long a handover waits for requests in flight, before the new gateway runs them again.
	// It is above the time that a handler gets.
	handoverWait time.Duration
	transport    transport.Transport // of connections that are not inside TLS
	codecs       []*codec.Codec      // the default last
}

// DefaultConfig returns all settings but StateServers and Keys.
func DefaultConfig() Config {
	return Config{
		Listen:             ":8002",
		PushListen:         ":8004",
		MaxTLSHandshakes:   2048,
		IdleTimeout:        300 * time.Second,
		LoginTimeout:       10 * time.Second,
		MaxHandshakeBytes:  64 << 10,
		MaxMessageBytes:    256 << 10,
		CommandRate:        100,
		LoginRate:          5000,
		BatchInterval:      time.Millisecond,
		MaxUnfinishedBytes: 64 << 20,
		DrainRate:          500,
		DrainLead:          5 * time.Second,
		handoverWait:       10 * time.Second,
		GracePeriod:        30 * time.Second,
	}
}

// fillDefaults sets what a Config need not have. It is the one place that names the codecs.
func (c *Config) fillDefaults() {
	c.MaxHandshakeBytes = cmp.Or(c.MaxHandshakeBytes, DefaultConfig().MaxHandshakeBytes)
	c.MaxTLSHandshakes = cmp.Or(c.MaxTLSHandshakes, DefaultConfig().MaxTLSHandshakes)
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	c.codecs = append(c.codecs, json.Codec, protobuf.Codec)
	if c.transport == nil {
		c.transport = plain.Open
	}
}

func (c *Config) check() error {
	var errs []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	const largest = state.MaxBatchBytes / 4

	require(c.Keys != nil, "a cluster key is required")
	require(len(c.StateServers) > 0, "a StateServer address is required")
	for _, addr := range c.StateServers {
		host, port, err := net.SplitHostPort(addr)
		require(err == nil && host != "" && port != "", "StateServer address %q must be HOST:PORT, with an IPv6 host in brackets", addr)
	}
	require((c.TLSCertFile == "") == (c.TLSKeyFile == ""), "TLS needs both a certificate file and a key file")
	require(c.MaxTLSHandshakes > 0 && c.MaxTLSHandshakes <= 1<<20, "the cap on TLS handshakes must be from 1 to %d", 1<<20)
	require(c.IdleTimeout > 0, "the idle timeout must be above 0")
	require(c.LoginTimeout > 0, "the login timeout must be above 0")
	require(c.MaxHandshakeBytes >= 1<<10 && c.MaxHandshakeBytes <= 1<<20, "the maximum handshake size must be from 1 KiB to 1 MiB")
	require(c.MaxMessageBytes > 0 && c.MaxMessageBytes <= largest, "the maximum message size must be above 0 and at most %d MiB", largest>>20)
	require(c.CommandRate >= 0, "the command rate must not be negative")
	require(c.LoginRate >= 0, "the login rate must not be negative")
	require(c.BatchInterval >= 0 && c.BatchInterval <= 20*time.Millisecond, "the batch interval must be from 0 to 20ms")
	require(!c.ProxyProtocol || len(c.TrustedProxies) > 0, "the PROXY protocol needs trusted proxies to expect it from")
	require(c.MaxConnections >= 0 && c.MaxConnectionsPerAddress >= 0, "a cap on connections must not be negative")
	require(c.MaxUnfinishedBytes > 0, "the cap on unfinished messages must be above 0")
	require(c.DrainRate > 0, "the drain rate must be above 0")
	require(c.DrainLead >= 0, "the drain lead must not be negative")
	require(c.GracePeriod > 0, "the grace period must be above 0")
	return errors.Join(errs...)
}

// pingInterval is the silence after which a client is pinged. Hidden browser tabs stop their timers but still answer
// pings, and load balancers cut sockets that stay quiet for 30 s or more.
func (c *Config) pingInterval() time.Duration { return min(25*time.Second, c.IdleTimeout/3) }

// heartbeatInterval is how often clients are asked to send a heartbeat. With the default idle timeout, two heartbeats
// may go missing.
func (c *Config) heartbeatInterval() time.Duration {
	return max(time.Second, min(time.Minute, c.IdleTimeout/3))
}

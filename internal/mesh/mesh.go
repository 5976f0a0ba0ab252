// Package mesh holds the gRPC settings that both ends of every link inside a cluster must agree on: mutual TLS, the
// codec, message sizes and keepalives.
package mesh

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"github.com/holdfast-im/holdfast/api/state"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/internal/rawio"
)

const (
	pingInterval = 10 * time.Second // the least that a gRPC client allows
	pingTimeout  = 5 * time.Second
	dialTimeout  = 5 * time.Second

	// window is the flow-control window. It is fixed because gRPC would otherwise estimate one, with a ping after
	// nearly every small message.
	window = 4 << 20
)

// NewServer returns a server that admits only holders of the cluster key.
func NewServer(keys *clusterkey.Keyring) *grpc.Server {
	return grpc.NewServer(
		grpc.Creds(rawTLS{credentials.NewTLS(keys.ServerTLS())}),
		grpc.ForceServerCodecV2(newCodec()),
		grpc.ConnectionTimeout(dialTimeout),
		grpc.MaxRecvMsgSize(state.MaxBatchBytes),
		grpc.StaticStreamWindowSize(window),
		grpc.StaticConnWindowSize(window),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingInterval, Timeout: pingTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingInterval / 2, PermitWithoutStream: true}),
	)
}

// Dial returns a connection to the one process at addr (host:port). It connects on first use, and never through an HTTP
// proxy.
func Dial(addr string, keys *clusterkey.Keyring) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+addr,
		grpc.WithTransportCredentials(rawTLS{credentials.NewTLS(keys.ClientTLS())}),
		grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(state.MaxBatchBytes), grpc.ForceCodecV2(newCodec())),
		grpc.WithStaticStreamWindowSize(window),
		grpc.WithStaticConnWindowSize(window),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingInterval, Timeout: pingTimeout}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: dialTimeout,
		}),
	)
}

// rawTLS runs TLS over a [rawio] connection. It wraps at the handshake, and not in the dialer or listener, because gRPC
// needs the plain TCP connection to set socket options.
type rawTLS struct {
	credentials.TransportCredentials
}

func (t rawTLS) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return t.TransportCredentials.ClientHandshake(ctx, authority, rawio.Wrap(conn))
}

func (t rawTLS) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return t.TransportCredentials.ServerHandshake(rawio.Wrap(conn))
}

func (t rawTLS) Clone() credentials.TransportCredentials {
	return rawTLS{t.TransportCredentials.Clone()}
}

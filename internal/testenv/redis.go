package testenv

import (
	"context"
	"errors"
	"net"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"
)

// RedisServer is a real Redis that belongs to one test. Unless told otherwise
// it writes nothing to disk, so a restart brings back the last SAVE or nothing.
type RedisServer struct {
	Addr string // host:port, on loopback
	URL  string // redis://Addr
	Dir  string // the working directory, where dump.rdb goes

	t       testing.TB
	args    []string
	process *Process
}

// Redis starts a server and waits until it answers. args are further arguments
// for redis-server, such as "--maxmemory", "1mb"; they override the defaults.
func Redis(t testing.TB, args ...string) *RedisServer {
	t.Helper()
	dir := t.TempDir()
	addr := FreeAddr(t)
	r := &RedisServer{Addr: addr, URL: "redis://" + addr, Dir: dir, t: t, args: args}
	r.Start()
	return r
}

// Start brings a stopped server back on the same address and directory.
func (r *RedisServer) Start() {
	r.t.Helper()
	if r.process != nil && !r.process.Exited() {
		r.t.Fatalf("Redis is already running on %s", r.Addr)
	}
	host, port, _ := net.SplitHostPort(r.Addr)
	defaults := []string{"--bind", host, "--port", port, "--dir", r.Dir, "--save", ""}
	r.process = Start(r.t, Program(r.t, "redis-server"), slices.Concat(defaults, r.args)...)
	Eventually(r.t, "Redis to answer", func() error {
		if r.process.Exited() {
			r.t.Fatal("Redis exited before it answered")
		}
		// Dial first: go-redis would log every refused connection.
		conn, err := net.Dial("tcp", r.Addr)
		if err != nil {
			return err
		}
		_ = conn.Close()
		_, err = r.do("PING")
		return err
	})
}

// Stop kills the server as a crash would: it saves nothing more.
func (r *RedisServer) Stop() {
	r.t.Helper()
	r.process.Kill()
}

// Process returns the running server, for a test that wants to signal it.
func (r *RedisServer) Process() *Process { return r.process }

// Do runs one command and returns its RESP2 reply: a string, an int64, a []any
// or nil. An error reply fails the test.
func (r *RedisServer) Do(args ...any) any {
	r.t.Helper()
	reply, err := r.do(args...)
	if err != nil && !errors.Is(err, redis.Nil) {
		r.t.Fatalf("Redis command %v: %v", args, err)
	}
	return reply
}

// do uses a connection of its own, so that none lingers to be counted, killed
// or found broken after a restart.
func (r *RedisServer) do(args ...any) (any, error) {
	options := &redis.Options{Addr: r.Addr, Protocol: 2, MaxRetries: -1, ReadTimeout: patience, DisableIdentity: true}
	if i := slices.Index(r.args, "--requirepass"); i >= 0 && i+1 < len(r.args) {
		options.Password = r.args[i+1]
	}
	client := redis.NewClient(options)
	defer client.Close()
	return client.Do(context.Background(), args...).Result() // clean-ups may call Do, after t.Context has ended
}

package testenv

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// RedisServer is a real Redis that belongs to one test. Unless told otherwise it writes nothing to disk, so a restart
// brings back the last SAVE or nothing.
type RedisServer struct {
	Addr string // host:port, on loopback
	URL  string // redis://Addr
	Dir  string // the working directory, where dump.rdb goes

	t       testing.TB
	command []string // the program, and the arguments that must come first
	args    []string
	process *Process
}

// Redis starts a server and waits until it answers. args are further arguments for redis-server, such as "--maxmemory",
// "1mb"; they override the defaults.
func Redis(t testing.TB, args ...string) *RedisServer {
	t.Helper()
	return RedisFrom(t, Program(t, "redis-server"), args...)
}

// Valkey is [Redis] with valkey-server.
func Valkey(t testing.TB, args ...string) *RedisServer {
	t.Helper()
	return RedisFrom(t, Program(t, "valkey-server"), args...)
}

// RedisFrom is [Redis] with the program at the given path.
func RedisFrom(t testing.TB, program string, args ...string) *RedisServer {
	t.Helper()
	return startRedis(t, []string{program, "--save", ""}, args)
}

func startRedis(t testing.TB, command, args []string) *RedisServer {
	t.Helper()
	dir := t.TempDir()
	addr := FreeAddr(t)
	r := &RedisServer{Addr: addr, URL: "redis://" + addr, Dir: dir, t: t, command: command, args: args}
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
	defaults := []string{"--bind", host, "--port", port, "--dir", r.Dir}
	r.process = Start(r.t, r.command[0], slices.Concat(r.command[1:], defaults, r.args)...)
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

// Do runs one command and returns its RESP2 reply: a string, an int64, a []any or nil. An error reply fails the test.
func (r *RedisServer) Do(args ...any) any {
	r.t.Helper()
	reply, err := r.do(args...)
	if err != nil && !errors.Is(err, redis.Nil) {
		r.t.Fatalf("Redis command %v: %v", args, err)
	}
	return reply
}

// await waits until the reply to a command contains words.
func (r *RedisServer) await(words string, command ...any) {
	r.t.Helper()
	Eventually(r.t, fmt.Sprintf("%v on %s to say %q", command, r.Addr, words), func() error {
		reply, err := r.do(command...)
		if err == nil && !strings.Contains(fmt.Sprint(reply), words) {
			err = fmt.Errorf("it says %v", reply)
		}
		return err
	})
}

// awaitReplica waits until r is a master with a replica in step.
func (r *RedisServer) awaitReplica() {
	r.t.Helper()
	r.await("state=online", "INFO", "replication")
}

// replicating are the arguments of a server with a replica. They spare it the five seconds for which a master would
// wait for further replicas.
var replicating = []string{"--repl-diskless-sync", "no"}

// do uses a connection of its own, so that none lingers to be counted, killed or found broken after a restart.
func (r *RedisServer) do(args ...any) (any, error) {
	options := &redis.Options{Addr: r.Addr, Protocol: 2, MaxRetries: -1, ReadTimeout: waitLimit, DisableIdentity: true}
	if i := slices.Index(r.args, "--requirepass"); i >= 0 && i+1 < len(r.args) {
		options.Password = r.args[i+1]
	}
	client := redis.NewClient(options)
	defer client.Close()
	return client.Do(context.Background(), args...).Result() // clean-ups may call Do, after t.Context has ended
}

package testenv

import (
	"fmt"
	"net"
	"testing"
)

// PgBouncer starts one in transaction mode in front of a server, and returns its address for [Database.URLVia]. Its
// few connections to the server take turns, and it resets each after every transaction, so no session state lasts.
func PgBouncer(t testing.TB, server *PostgresServer) (addr string) {
	t.Helper()
	user := newUnprivileged(t, Program(t, "pgbouncer"))
	addr = FreeAddr(t)
	host, port, _ := net.SplitHostPort(addr)
	_, serverPort, _ := net.SplitHostPort(server.Addr)
	users := user.writeFile("users.txt", fmt.Appendf(nil, "%q %q\n", PostgresUser, PostgresPassword))
	config := user.writeFile("pgbouncer.ini", fmt.Appendf(nil, `[databases]
* = host=%[1]s port=%[2]s
[pgbouncer]
listen_addr = %[1]s
listen_port = %[3]s
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %[4]s
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
server_reset_query_always = 1
server_login_retry = 1
`, host, serverPort, port, users))
	StartCmd(t, user.command("pgbouncer", config)).AwaitLog("process up")
	return addr
}

package redisx_test

import (
	"net"
	"net/url"
	"testing"

	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// TestPrintedAddresses connects with each form that Valkey or a managed service prints.
func TestPrintedAddresses(t *testing.T) {
	t.Parallel()
	const key = "a/b+c="
	secure := testenv.FreeAddr(t)
	_, port, _ := net.SplitHostPort(secure)
	args, pool := certificate(t, port)
	server, open := testenv.Valkey(t, args...), testenv.Valkey(t)
	server.Do("ACL", "SETUSER", "ann", "on", ">hers", "~*", "+@all")
	server.Do("CONFIG", "SET", "requirepass", key)
	encoded := url.QueryEscape(key)

	for name, tt := range map[string]struct {
		redisx.Connection
		user string
	}{
		"valkey":                {redisx.Connection{URL: "valkey://ann:hers@" + server.Addr + "/1"}, "ann"},
		"valkeys":               {redisx.Connection{URL: "valkeys://default:" + encoded + "@" + secure, Authorities: pool}, "default"},
		"a lone password":       {redisx.Connection{URL: "valkey://" + encoded + "@" + server.Addr}, "default"},
		"a user and a file":     {redisx.Connection{URL: "redis://ann@" + server.Addr, Password: "hers"}, "ann"},
		"a word, and no need":   {redisx.Connection{URL: "redis://ann@" + open.Addr}, "default"},
		"a connection string":   {redisx.Connection{URL: secure + ",password=" + key + ",ssl=True,abortConnect=False", Authorities: pool}, "default"},
		"a command":             {redisx.Connection{URL: "redis-cli --tls -u redis://ann:hers@" + secure, Authorities: pool}, "ann"},
		"self-signed":           {redisx.Connection{URL: "rediss://ann:hers@" + secure + "?skip_verify=true"}, "ann"},
		"self-signed in Python": {redisx.Connection{URL: "rediss://ann:hers@" + secure + "?ssl_cert_reqs=none"}, "ann"},
	} {
		t.Run(name, func(t *testing.T) {
			client, err := redisx.NewClient(tt.Connection)
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			var user string
			testenv.Eventually(t, "an answer", func() (err error) {
				user, err = client.Do(t.Context(), "ACL", "WHOAMI").Text()
				return err
			})
			if user != tt.user {
				t.Errorf("logged in as %s, want %s", user, tt.user)
			}
		})
	}
}

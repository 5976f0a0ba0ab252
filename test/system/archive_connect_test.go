package system

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// expectProblem waits until /statusz gives a cause that has the given words, and checks that the log has them too, and
// that neither has a password.
func expectProblem(t *testing.T, s *rig.StateServer, words string) {
	t.Helper()
	status := s.AwaitArchiveStatus(func(status rig.ArchiveStatus) bool { return strings.Contains(status.Problem, words) })
	s.AwaitLog(words)
	if strings.Contains(status.Problem+s.Log(), testenv.PostgresPassword) {
		t.Error("the status or the log has the password")
	}
}

// expectArchiving checks that a message reaches the archive, and comes back from it.
func expectArchiving(s *site) {
	s.t.Helper()
	inbox := "user:" + rand.Text()
	s.send(to(inbox, "hello"))
	s.emptyRedis()
	expectEqual(s.t, "the restored inbox", s.read(inbox), "hello")
}

func TestArchiveWithAMalformedURLEndsTheStateServer(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	for _, url := range []string{"postgres://holdfast:" + testenv.PostgresPassword + "@127.0.0.1:port/db", "mysql://holdfast:" + testenv.PostgresPassword + "@127.0.0.1/db"} {
		server := cluster.LaunchStateServer("--archive", url)
		if code, log := server.Wait(), server.Log(); code == 0 || !strings.Contains(log, "archive's URL is malformed") || strings.Contains(log, testenv.PostgresPassword) {
			t.Errorf("%s: exit status %d, want a failure that names the cause and not the password:\n%s", url, code, log)
		}
	}
}

func TestArchiveThatRefusesNamesTheCause(t *testing.T) {
	t.Parallel()
	postgres := testenv.Postgres(t)
	// migrated has a StateServer make the tables.
	migrated := func(cluster *rig.Cluster, d *testenv.Database, flags ...string) {
		server := cluster.StateServer(append(flags, "--archive", d.URL)...)
		cluster.AwaitArchived()
		server.Terminate()
	}
	for _, c := range []struct {
		name, words string
		// spoil returns the URL to use, and the SQL that mends the fault. Without any, the right URL mends it.
		spoil func(*rig.Cluster, *testenv.Database) (url, mend string)
	}{
		{"wrong password", "password authentication failed", func(_ *rig.Cluster, d *testenv.Database) (string, string) {
			return strings.Replace(d.URL, testenv.PostgresPassword, testenv.PostgresPassword+"-old", 1), ""
		}},
		{"no such database", "does not exist", func(_ *rig.Cluster, d *testenv.Database) (string, string) {
			return strings.Replace(d.URL, d.Name, "misspelt", 1), ""
		}},
		{"no right to create tables", "permission denied", func(_ *rig.Cluster, d *testenv.Database) (string, string) {
			d.Exec("ALTER SCHEMA public OWNER TO postgres; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
			return d.URL, "GRANT CREATE ON SCHEMA public TO " + testenv.PostgresUser
		}},
		{"later schema", "999", func(cluster *rig.Cluster, d *testenv.Database) (string, string) {
			migrated(cluster, d)
			mend := fmt.Sprint("UPDATE holdfast_archive SET needs_version = ", d.Value("SELECT needs_version FROM holdfast_archive"))
			d.Exec("UPDATE holdfast_archive SET needs_version = 999")
			return d.URL, mend
		}},
		{"another cluster's archive", "staging", func(cluster *rig.Cluster, d *testenv.Database) (string, string) {
			migrated(cluster, d, "--name", "staging")
			return d.URL, "DROP SCHEMA public CASCADE; CREATE SCHEMA public AUTHORIZATION " + testenv.PostgresUser
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s, database := &site{Cluster: rig.New(t), t: t}, postgres.NewDatabase(t)
			url, mend := c.spoil(s.Cluster, database)
			file := s.File(url)
			s.server = s.LaunchStateServer("--archive-url-file", file)
			expectProblem(t, s.server, c.words)
			if _, err := s.server.Get("/readyz"); err == nil {
				t.Error("the StateServer is ready")
			}

			if mend != "" {
				database.Exec(mend)
			}
			check(t, os.WriteFile(file, []byte(database.URL), 0o600))
			s.server.AwaitReady()
			expectArchiving(s)
		})
	}
}

func TestArchiveThatIsUnreachableLeavesAStateServerReady(t *testing.T) {
	t.Parallel()
	s := &site{Cluster: rig.New(t), t: t}
	s.postgres = s.Archive()
	s.postgres.Stop()
	s.server = s.StateServer()
	expectProblem(t, s.server, "connection refused")
	s.postgres.Start()
	expectArchiving(s)
}

func TestArchiveOnAFullDiskLosesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	publish(t, s.server, bobsInbox, 1, 2, 0)
	s.AwaitArchived()
	// Filling a real disk would need root, to mount a small one. This raises PostgreSQL's own error for it.
	s.postgres.Exec(`
		CREATE FUNCTION disk_full() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			RAISE disk_full USING MESSAGE = 'could not extend file "base/5/16384": No space left on device';
		END $$;
		DO $$ DECLARE name text; BEGIN
			FOR name IN SELECT tablename FROM pg_tables WHERE tablename LIKE 'holdfast%' LOOP
				EXECUTE format('CREATE TRIGGER disk_full BEFORE INSERT ON %I EXECUTE FUNCTION disk_full()', name);
			END LOOP;
		END $$`)
	publish(t, s.server, bobsInbox, 3, 4, 0)
	expectProblem(t, s.server, "No space left on device")
	s.server.AwaitReady()

	s.postgres.Exec("CREATE OR REPLACE FUNCTION disk_full() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'")
	s.emptyRedis()
	expectEqual(t, "the inbox", s.read(bobsInbox), numbers(1, 4))
}

func TestArchiveOverTLSChecksTheCertificate(t *testing.T) {
	t.Parallel()
	s := &site{Cluster: rig.New(t), t: t}
	s.postgres = testenv.Postgres(t)
	certificate, key := selfSigned(t)
	s.postgres.WriteFile("server.crt", certificate)
	s.postgres.WriteFile("server.key", key)
	s.postgres.WriteFile("pg_hba.conf", []byte("host all postgres 127.0.0.1/32 trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n"))
	s.postgres.Exec("ALTER SYSTEM SET ssl = on")
	s.postgres.Restart()
	trusting := func(authority []byte) string {
		return strings.Replace(s.postgres.URL, "sslmode=disable", "sslmode=verify-full&sslrootcert="+s.File(string(authority)), 1)
	}

	other, _ := selfSigned(t)
	for words, url := range map[string]string{
		"unknown authority": trusting(other),
		"localhost":         strings.Replace(trusting(certificate), "127.0.0.1", "localhost", 1),
	} {
		server := s.LaunchStateServer("--archive", url)
		expectProblem(t, server, "certificate")
		expectProblem(t, server, words)
		server.Kill()
	}
	s.server = s.StateServer("--archive", trusting(certificate))
	expectArchiving(s)
}

// selfSigned returns a certificate for 127.0.0.1 and its key, as PEM.
func selfSigned(t *testing.T) (certificate, key []byte) {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	certificate, err = x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	check(t, err)
	key, err = x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
}

func TestArchiveLetsTheDevServerKeepItsData(t *testing.T) {
	t.Parallel()
	postgres := testenv.Postgres(t)
	connect := func(url string, resume ...*protocol.Cursor) *rig.Client {
		c := rig.Dial(t, url)
		expectCode(t, callUntilAvailable(t, c, login, &protocol.LoginCommand{Token: "alice", Resume: resume}), codes.OK)
		return c
	}
	dev, url := rig.Dev(t, "--archive", postgres.URL)
	alice := connect(url)
	cursor := alice.Must(message, to(bobsInbox, "first")).GetCursor()
	alice.Must(message, to(bobsInbox, "second"))
	check(t, alice.Conn.Close())
	dev.Signal(syscall.SIGTERM)
	expectEqual(t, "the exit status", dev.Wait(), 0)

	_, url = rig.Dev(t, "--archive", postgres.URL)
	expect(t, connect(url, cursor), alicesInbox, "BEGIN RESUMED", "second", "LIVE")
}

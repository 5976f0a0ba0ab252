package stateserver

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/holdfast-im/holdfast/internal/cli"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/internal/gcpace"
	"github.com/holdfast-im/holdfast/internal/plaintext"
	"github.com/holdfast-im/holdfast/internal/procpace"
	"github.com/holdfast-im/holdfast/internal/secretfile"
	"github.com/holdfast-im/holdfast/internal/version"
	"github.com/holdfast-im/holdfast/stateserver/internal/auth"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/server"
)

// silenceRedis turns off go-redis's log, which prints each failed dial to standard error. redisx logs an outage once.
var silenceRedis = sync.OnceFunc(logging.Disable)

// Command returns "holdfast stateserver", for a program that has other commands too. It stops gracefully when its
// context ends.
func Command(opts ...Option) *cobra.Command {
	f := flags{Config: server.Defaults()}
	cmd := &cobra.Command{
		Use:   "stateserver",
		Short: "Run the business tier: logins, messages, the backend API and hooks",
		Long: `Run the business tier: logins, messages, the backend API and hooks.

It needs Redis, the cluster key, and exactly one way to check tokens:
--jwt-secret-file, --jwks-url or --auth-hook-url. A file of secrets may list
several, one on each line, and is read again when it changes.`,
		Args: cobra.NoArgs,
	}
	f.register(cmd.Flags())
	logger := cli.LogFlags(cmd.Flags())

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		f.Logger = logger()
		for _, opt := range opts {
			if opt.apply != nil {
				f.Extensions = append(f.Extensions, opt.apply)
			}
		}
		defer f.CloseListeners()
		for i, pattern := range f.archiveTopics {
			f.archiveTopics[i] = strings.TrimSpace(pattern)
		}
		if err := f.validate(); err != nil {
			return err
		} else if f.archiveURL+f.archiveURLFile == "" && (cmd.Flags().Changed("archive") || cmd.Flags().Changed("archive-url-file")) {
			// It is likely an unset variable, and running without the archive would hide every stream that has been evicted.
			return errors.New("--archive or --archive-url-file is empty; to run without an archive, leave the flag out")
		}
		f.Archive.Topics = auth.Patterns(f.archiveTopics).Match
		if err := f.readSecrets(); err != nil {
			return err
		}
		f.app.Apply(&f.Config)
		if err := f.listen(cmd.Context()); err != nil {
			return err
		}
		silenceRedis()
		go gcpace.Run(cmd.Context(), gcpace.StateServerHeadroom)
		go procpace.Run(cmd.Context())
		return server.Run(cmd.Context(), f.Config)
	}
	return cmd
}

// flags is a server's configuration, with the flags from which its listeners, secrets and keys are made.
type flags struct {
	server.Config

	address, apiAddress, adminAddress string
	redisURLFile, redisPasswordFile   string
	sentinelPasswordFile, redisCAFile string
	archiveURL, archiveURLFile        string
	archiveTopics                     []string
	clusterKeyFile, apiKeyFile        string
	app                               server.AppFlags
}

func (f *flags) register(fs *pflag.FlagSet) {
	fs.SortFlags = false
	fs.StringVar(&f.address, "listen", ":8001", "address for gateways")
	fs.StringVar(&f.apiAddress, "api-listen", ":8003", "address of the backend API")
	fs.StringVar(&f.adminAddress, "admin-listen", ":8006", "address of /healthz, /readyz, /statusz and /metrics")
	fs.BoolVar(&f.Profiles, "pprof", false, "serve Go's profiles at /debug/pprof/ on the admin port")
	fs.StringVar(&f.clusterKeyFile, "cluster-key-file", "", "file with the key that gateways and StateServers share")
	fs.StringVar(&f.apiKeyFile, "api-key-file", "", "file with the backend API's key; without it the API is off")

	fs.StringVar(&f.Redis.URL, "redis", "", "URL of Redis, such as redis://host:6379/0")
	fs.StringVar(&f.redisURLFile, "redis-url-file", "", "file with the URL of Redis, instead of --redis")
	fs.StringVar(&f.Redis.Mode, "redis-mode", redisx.Single, "what the URL names: single, sentinel or cluster")
	fs.StringVar(&f.redisPasswordFile, "redis-password-file", "", "file with the password of Redis")
	fs.StringVar(&f.sentinelPasswordFile, "redis-sentinel-password-file", "", "file with the password of the sentinels")
	fs.StringVar(&f.redisCAFile, "redis-ca-file", "", "PEM file with the authorities to trust for rediss://, instead of the system's")
	fs.IntVar(&f.WaitReplicas, "redis-wait-replicas", 0, "acknowledge a write only once this many replicas have it")
	fs.StringVar(&f.Name, "name", f.Name, "name of the cluster, which prefixes its keys in Redis")

	fs.StringVar(&f.archiveURL, "archive", "", "URL of a PostgreSQL database to keep all history in, such as postgres://user@host/holdfast")
	fs.StringVar(&f.archiveURLFile, "archive-url-file", "", "file with the URL of the archive, instead of --archive")
	fs.DurationVar(&f.Archive.TTL, "archive-ttl", 0, "how long an archived entry is kept, such as 720h for 30 days; 0 is for ever")
	fs.StringSliceVar(&f.archiveTopics, "archive-topics", nil, "topics to archive beside inboxes and groups; a final * matches any ending")
	fs.DurationVar(&f.Archive.EvictAfter, "archive-evict-after", f.Archive.EvictAfter,
		"how long an archived stream stays in Redis unused; 0 is for ever, and brings back those that have left")

	fs.IntVar(&f.HistorySize, "history-size", f.HistorySize, "most entries kept of a stream")
	fs.Var((*cli.Size)(&f.HistoryBytes), "history-bytes", "most bytes kept of a stream")
	fs.DurationVar(&f.HistoryTTL, "history-ttl", f.HistoryTTL, "how long an entry is kept")
	fs.Var((*cli.Size)(&f.SenderQuota), "sender-quota", "bytes that a user may send in a day; 0 is no limit")
	fs.DurationVar(&f.AmendWindow, "amend-window", f.AmendWindow, "how long an author may edit or recall a message; 0 is no limit")
	fs.IntVar(&f.MaxDevices, "max-devices", f.MaxDevices, "connections of one user; a further login closes the oldest")

	f.app.Register(fs)
}

// validate reports every mistake at once.
func (f *flags) validate() error {
	var errs []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	require(given(f.Redis.URL, f.redisURLFile) == 1, "give exactly one of --redis and --redis-url-file")
	require(f.sentinelPasswordFile == "" || f.Redis.Mode == redisx.Sentinel, "--redis-sentinel-password-file needs --redis-mode sentinel")
	require(f.WaitReplicas >= 0, "--redis-wait-replicas must not be negative")
	require(f.clusterKeyFile != "", "--cluster-key-file is required")
	require(f.app.Authenticators() == 1,
		"give exactly one of --jwt-secret-file, --jwks-url and --auth-hook-url; only 'holdfast dev' runs without auth")
	require(f.Name != "", "--name is empty")
	require(f.HistorySize > 0, "--history-size must be at least 1")
	require(f.HistoryBytes > 0, "--history-bytes must be at least 1")
	require(f.HistoryTTL >= time.Millisecond, "--history-ttl must be at least 1ms")
	archive := given(f.archiveURL, f.archiveURLFile)
	require(archive < 2, "give at most one of --archive and --archive-url-file")
	require(f.Archive.TTL == 0 || f.Archive.TTL >= time.Millisecond, "--archive-ttl must be 0 or at least 1ms")
	require(f.Archive.EvictAfter >= 0, "--archive-evict-after must not be negative")
	require(archive > 0 || f.Archive.TTL == 0 && len(f.archiveTopics) == 0 && f.Archive.EvictAfter == server.Defaults().Archive.EvictAfter,
		"--archive-ttl, --archive-topics and --archive-evict-after need --archive or --archive-url-file")
	for _, pattern := range f.archiveTopics {
		require(!strings.Contains(strings.TrimSuffix(pattern, "*"), "*"), "--archive-topics has %q, but a * may only end a pattern", pattern)
		require(!strings.HasPrefix(pattern, "topic:"), "--archive-topics has %q, but takes IDs without topic:", pattern)
	}
	require(f.MaxDevices > 0, "--max-devices must be at least 1")
	require(f.AmendWindow >= 0, "--amend-window must not be negative")
	return errors.Join(append(errs, f.app.Validate())...)
}

func given(values ...string) (n int) {
	for _, value := range values {
		if value != "" {
			n++
		}
	}
	return n
}

func (f *flags) readSecrets() error {
	var errs []error
	open := func(watch func(string) (*secretfile.File, error), flag, path string) *secretfile.File {
		if path == "" {
			return nil
		}
		file, err := watch(path)
		if err != nil {
			errs = append(errs, fmt.Errorf("--%s: %w", flag, err))
		}
		return file
	}
	watchKeys := func(path string) (*secretfile.File, error) { return secretfile.WatchKeys(path, f.Logger) }

	readOnce := func(flag, path string, into *string) {
		if file := open(secretfile.Watch, flag, path); file != nil {
			*into = string(file.Value())
		}
	}
	readOnce("redis-url-file", f.redisURLFile, &f.Redis.URL)
	readOnce("redis-password-file", f.redisPasswordFile, &f.Redis.Password)
	readOnce("redis-sentinel-password-file", f.sentinelPasswordFile, &f.Redis.SentinelPassword)
	if file := open(secretfile.Watch, "archive-url-file", f.archiveURLFile); file != nil {
		f.ArchiveURL = func() string { return string(file.Value()) }
	} else if f.archiveURL != "" {
		f.ArchiveURL = func() string { return f.archiveURL }
	}
	if f.redisCAFile != "" {
		var err error
		if f.Redis.Authorities, err = readAuthorities(f.redisCAFile); err != nil {
			errs = append(errs, fmt.Errorf("--redis-ca-file: %w", err))
		}
	}
	if file := open(watchKeys, "api-key-file", f.apiKeyFile); file != nil {
		f.APIKeys = file.Lines
	}
	errs = append(errs, f.app.ReadSecrets(f.Logger))

	var err error
	if f.Keys, err = clusterkey.Load(f.clusterKeyFile, f.Logger); err != nil {
		errs = append(errs, fmt.Errorf("--cluster-key-file: %w", err))
	}
	return errors.Join(errs...)
}

func readAuthorities(path string) (*x509.CertPool, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(bytes.Join(plaintext.Lines(text), []byte("\n"))) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return pool, nil
}

func (f *flags) listen(ctx context.Context) error {
	var err error
	attrs := []any{slog.String("version", version.String())}
	open := func(flag, address string) net.Listener {
		l, failure := (&net.ListenConfig{}).Listen(ctx, "tcp", address)
		if failure != nil {
			err = cmp.Or(err, fmt.Errorf("--%s: %w", flag, failure))
			return nil
		}
		attrs = append(attrs, slog.String(flag, l.Addr().String()))
		return l
	}
	f.Listener = open("listen", f.address)
	f.AdminListener = open("admin-listen", f.adminAddress)
	if f.APIKeys != nil {
		f.APIListener = open("api-listen", f.apiAddress)
	} else {
		f.Logger.Warn("the backend API is off, because there is no --api-key-file")
	}
	if err == nil {
		f.Logger.Info("StateServer is listening", attrs...)
	}
	return err
}

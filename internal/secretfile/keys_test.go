package secretfile

import (
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const goodKey = "0123456789abcdef"

func TestWeakKeysAreRefused(t *testing.T) {
	tests := map[string]struct{ text, want string }{
		"PEM":           {"-----BEGIN PUBLIC KEY-----\n" + goodKey + "\n-----END PUBLIC KEY-----\n", "line 1 starts a PEM block"},
		"raw bytes":     {goodKey + "\n\x80" + goodKey, "line 2 is not UTF-8"},
		"short":         {"\r\n" + goodKey + "\r\n" + goodKey[1:] + "\r\n", "line 3 has 15 bytes"},
		"split by a CR": {goodKey + "\rx", "line 1 has 1 bytes"},
		"padded":        {"x" + strings.Repeat(" ", 20), "line 1 has 1 bytes"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				path := filepath.Join(t.TempDir(), "keys")
				write(t, path, "\ufeff"+goodKey+"\r\n")
				var logged strings.Builder
				log := slog.New(slog.NewTextHandler(&logged, nil))
				running, err := WatchKeys(path, log)
				if err != nil {
					t.Fatal(err)
				}

				write(t, path, tt.text)
				if _, err := WatchKeys(path, log); err == nil || !strings.Contains(err.Error(), tt.want) || !strings.Contains(err.Error(), "openssl rand") {
					t.Errorf("at start got %v, want %q and the remedy", err, tt.want)
				}
				for range 2 {
					time.Sleep(maxAge)
					if got := running.Value(); string(got) != goodKey {
						t.Errorf("after a reread the keys are %q, want the last good one", got)
					}
				}
				if got := logged.String(); strings.Count(got, tt.want) != 1 || strings.Contains(got, goodKey[1:]) {
					t.Errorf("the log is %q, want the cause once and no key", got)
				}
			})
		})
	}
}

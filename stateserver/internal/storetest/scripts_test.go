package storetest_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/storetest"
	"github.com/holdfast-im/holdfast/test/testenv"
)

var writeScripts = flag.String("write-scripts", "", "write each script, as Redis gets it, into `DIR` for the linter")

// scripts returns the scripts of every store. It does not connect to Redis.
func scripts(t *testing.T, waitReplicas int) []*redisx.Script {
	client := storetest.Dial(t, redisx.Connection{URL: "redis://" + testenv.FreeAddr(t)})
	return storetest.New(t, client, storetest.Limits, func(cfg *redisx.Config) { cfg.WaitReplicas = waitReplicas }).DB.Scripts()
}

// The linter sees only whole scripts, so a file that none includes would go unchecked.
func TestEveryLuaFileIsInAScript(t *testing.T) {
	t.Parallel()
	var all strings.Builder
	for replicas := range 2 {
		for i, script := range scripts(t, replicas) {
			all.WriteString(script.Source)
			if *writeScripts != "" {
				path := filepath.Join(*writeScripts, fmt.Sprintf("%s-%d-wait%d.lua", script.Name, i, replicas))
				if err := os.WriteFile(path, []byte(script.Source), 0o600); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
	// Settings replace words in capitals, so a file is recognised by its lines that have none.
	setting := regexp.MustCompile(`[A-Z]_[A-Z]|BACKED`)
	for path, source := range luaFiles(t, "../*/lua/*.lua", "../*/lua/lib/*.lua") {
		for line := range strings.Lines(source) {
			if !setting.MatchString(line) && !strings.Contains(all.String(), line) {
				t.Errorf("%s is in no script of the stores that New makes", path)
				break
			}
		}
	}
}

func TestEveryOperationHasItsHeader(t *testing.T) {
	t.Parallel()
	for path, source := range luaFiles(t, "../*/lua/*.lua") {
		for _, heading := range []string{"\n-- KEYS", "\n-- ARGV:", "\n-- Reply:", "\n-- Repeated:"} {
			if !strings.Contains(source, heading) && !strings.HasPrefix(source, "-- Ends ") {
				t.Errorf("%s lacks %q", path, heading[1:])
			}
		}
	}
}

// A script's rarer branches may run in no other test.
func TestDocumentedACLHasEveryCommandOfTheScripts(t *testing.T) {
	t.Parallel()
	rules, calls := testenv.DocumentedACL(t, 0, ""), 0
	for path, source := range luaFiles(t, "../*/lua/*.lua", "../*/lua/lib/*.lua") {
		for _, call := range regexp.MustCompile(`call\('(\w+)'`).FindAllStringSubmatch(source, -1) {
			if calls++; !slices.Contains(rules, "+"+strings.ToLower(call[1])) {
				t.Errorf("%s calls %s, which the rules in docs/redis.md lack", path, call[1])
			}
		}
	}
	if calls == 0 {
		t.Error("found no calls")
	}
}

// luaFiles returns the files that match some patterns, by path.
func luaFiles(t *testing.T, patterns ...string) map[string]string {
	sources := map[string]string{}
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern)
		if len(paths) == 0 {
			t.Fatalf("no file matches %s", pattern)
		}
		for _, path := range paths {
			source, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			sources[path] = string(source)
		}
	}
	return sources
}

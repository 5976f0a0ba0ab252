package holdfast_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	holdfast "github.com/holdfast-im/holdfast/sdk/go"
)

func TestOutboxDirKeepsAnyKeyInsideItself(t *testing.T) {
	root := t.TempDir()
	dir := holdfast.OutboxDir(filepath.Join(root, "outbox", "alice"))
	want := map[string][]byte{}
	for _, key := range []string{"a", "A", "../up", "a/b", ".", "two\nlines", "\xff", strings.Repeat("é", 200)} {
		want[key] = []byte("\n\x00" + key)
		must(t, dir.Put(t.Context(), key, []byte("a longer value that is replaced")))
		must(t, dir.Put(t.Context(), key, want[key]))
	}
	must(t, dir.Delete(t.Context(), "a"))
	must(t, dir.Delete(t.Context(), "a"))
	delete(want, "a")

	got, err := dir.Load(t.Context())
	must(t, err)
	equal(t, want, got)
	beside, err := os.ReadDir(filepath.Join(root, "outbox"))
	must(t, err)
	equal(t, 1, len(beside))
}

func TestOutboxDirTellsRecordsFromOtherFiles(t *testing.T) {
	path := t.TempDir()
	dir := holdfast.OutboxDir(path)
	must(t, dir.Put(t.Context(), "a", []byte("value")))
	files, err := os.ReadDir(path)
	must(t, err)
	record := files[0].Name()
	info, err := files[0].Info()
	must(t, err)
	equal(t, 0o600, info.Mode().Perm())

	foreign := []string{".DS_Store", "._" + record, "notes.tmp", record + "~"}
	for _, name := range append(foreign, record+".tmp") {
		must(t, os.WriteFile(filepath.Join(path, name), []byte("half"), 0o600))
	}
	got, err := dir.Load(t.Context())
	must(t, err)
	equal(t, map[string][]byte{"a": []byte("value")}, got)
	files, err = os.ReadDir(path)
	must(t, err)
	equal(t, len(foreign)+1, len(files))

	for _, content := range []string{"", `"a"`, "\"b\"\nvalue"} {
		must(t, os.WriteFile(filepath.Join(path, record), []byte(content), 0o600))
		if _, err := dir.Load(t.Context()); err == nil || !strings.Contains(err.Error(), record) {
			t.Errorf("for a file with %q the error is %v", content, err)
		}
	}
	for _, bad := range []string{"", filepath.Join(path, record)} {
		if _, err := holdfast.OutboxDir(bad).Load(t.Context()); err == nil {
			t.Errorf("%q has loaded as a directory", bad)
		}
	}
}

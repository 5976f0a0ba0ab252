package holdfast

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
)

// OutboxDir is an [OutboxStore] in the directory with this path, which it creates if need be. Each message is a file
// that only its owner can read, written atomically and synced to the disk. Other files in the directory are ignored.
//
// It takes no lock, so the application must see to it that only one process uses a directory at a time.
type OutboxDir string

// A record's file is named for the SHA-256 of its key, since a key is any text. It holds the quoted key, a newline and
// the value. It is written under the same name with tempSuffix, and then renamed.
const (
	recordSuffix = ".outbox"
	tempSuffix   = ".tmp"
)

var recordName = regexp.MustCompile(`^[0-9a-f]{64}\.outbox(\.tmp)?$`)

func (d OutboxDir) path(key string) string {
	return filepath.Join(string(d), fmt.Sprintf("%x%s", sha256.Sum256([]byte(key)), recordSuffix))
}

// Load returns all records, and removes the temporary files that a crash has left. The error for a damaged file names it.
func (d OutboxDir) Load(ctx context.Context) (map[string][]byte, error) {
	if err := makeDir(string(d)); err != nil {
		return nil, err
	}
	files, err := os.ReadDir(string(d))
	if err != nil {
		return nil, err
	}
	records := make(map[string][]byte)
	for _, file := range files {
		switch path := filepath.Join(string(d), file.Name()); {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case !recordName.MatchString(file.Name()):
		case filepath.Ext(path) == tempSuffix:
			_ = os.Remove(path) // If it stays, it does no harm.
		default:
			content, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			quoted, value, whole := bytes.Cut(content, []byte("\n"))
			key, err := strconv.Unquote(string(quoted))
			if err != nil || !whole || d.path(key) != path {
				return nil, fmt.Errorf("%s is damaged: it does not start with its key", path)
			}
			records[key] = value
		}
	}
	return records, nil
}

// Put writes a record's file.
func (d OutboxDir) Put(_ context.Context, key string, value []byte) error {
	if err := makeDir(string(d)); err != nil {
		return err
	}
	path := d.path(key)
	file, err := os.OpenFile(path+tempSuffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "%q\n%s", key, value)
	if err = cmp.Or(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name()) // Or else the next Load does.
		return err
	}
	return syncDir(string(d))
}

// Delete removes a record's file.
func (d OutboxDir) Delete(_ context.Context, key string) error {
	if err := os.Remove(d.path(key)); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return syncDir(string(d))
}

// makeDir is os.MkdirAll, but makes each new directory survive a crash.
func makeDir(path string) error {
	if path == "" {
		return errors.New("the OutboxDir is empty; it must be the path of a directory")
	}
	parent := filepath.Dir(filepath.Clean(path))
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return err
	}
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return syncDir(parent)
}

// syncDir makes the changes to a directory's names survive a crash. Windows has no call for that.
func syncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return cmp.Or(dir.Sync(), dir.Close())
}

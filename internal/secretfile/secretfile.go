// Package secretfile reads secrets from files that may change while the process runs, as a mounted Kubernetes Secret
// does. It strips byte order marks and surrounding white space with [plaintext].
package secretfile

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/holdfast-im/holdfast/internal/plaintext"
)

const (
	maxBytes = 64 << 10
	// maxAge is how long a value is used before the file is read again.
	maxAge = time.Second
)

// File is a secret that follows its file. It is safe for concurrent use, and callers must not modify the slices that it
// returns.
type File struct {
	path string
	read func(path string) ([]byte, error)
	log  *slog.Logger

	mu      sync.Mutex
	value   []byte
	lines   [][]byte
	readAt  time.Time
	failure string // the error of the last read, so that it is logged only once
}

// Watch reads the file, which must not be empty. If it later becomes empty or unreadable, the last good value stays in
// use.
func Watch(path string) (*File, error) { return watch(path, Read, slog.New(slog.DiscardHandler)) }

func watch(path string, read func(string) ([]byte, error), log *slog.Logger) (*File, error) {
	value, err := read(path)
	if err != nil {
		return nil, err
	}
	return &File{path: path, read: read, log: log, value: value, lines: plaintext.Lines(value), readAt: time.Now()}, nil
}

// Value returns the whole secret.
func (f *File) Value() []byte {
	value, _ := f.current()
	return value
}

// Lines returns the secrets of a file that lists one on each line. There is at least one.
func (f *File) Lines() [][]byte {
	_, lines := f.current()
	return lines
}

func (f *File) current() ([]byte, [][]byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.readAt) >= maxAge {
		f.reread()
	}
	return f.value, f.lines
}

func (f *File) reread() {
	f.readAt = time.Now()
	switch value, err := f.read(f.path); {
	case err == nil:
		f.value, f.lines, f.failure = value, plaintext.Lines(value), ""
	case err.Error() != f.failure:
		f.failure = err.Error()
		f.log.Error("a key file is unusable, so its earlier keys stay in use", "error", err)
	}
}

// Read returns the secret in a file, once.
func Read(path string) ([]byte, error) {
	raw, err := readRaw(path)
	return plaintext.Trim(raw), err
}

func readRaw(path string) ([]byte, error) {
	if strings.Contains(path, "\n") || strings.Contains(path, "-----BEGIN") { // Any other error would quote it.
		return nil, errors.New("the secret itself was given, in place of the path of its file")
	}
	file, err := os.Open(path) //nolint:gosec // Reading the file that the user names is the point.
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	raw, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return nil, err
	}
	switch {
	case len(raw) > maxBytes:
		return nil, fmt.Errorf("%s is over %d KiB, too large for a secret", path, maxBytes>>10)
	case len(plaintext.Trim(raw)) == 0:
		return nil, fmt.Errorf("%s is empty", path)
	}
	return raw, nil
}

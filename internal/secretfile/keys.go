package secretfile

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"unicode/utf8"

	"github.com/holdfast-im/holdfast/internal/plaintext"
)

// minKeyBytes is the shortest key allowed. A shorter one could be guessed offline from something that it signed.
const minKeyBytes = 16

// WatchKeys is [Watch] for a file in which each line is a key that grants access. Contents that fail [CheckKeys] count
// as unreadable, and that is logged: whoever made the change may believe that they have revoked a key.
func WatchKeys(path string, log *slog.Logger) (*File, error) { return watch(path, ReadKeys, log) }

// ReadKeys is [Read] for a file that must pass [CheckKeys].
func ReadKeys(path string) ([]byte, error) {
	raw, err := readRaw(path)
	if err != nil {
		return nil, err
	}
	if err := CheckKeys(raw); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return plaintext.Trim(raw), nil
}

// CheckKeys fails unless text has a key, and every line that is not blank is a valid one. Any line grants access, so
// one weak line would undo the others. Its errors quote nothing of the text.
func CheckKeys(text []byte) error {
	const remedy = "write one key on each line, made with `openssl rand -hex 32`"
	if len(plaintext.Lines(text)) == 0 {
		return errors.New("it is empty; " + remedy)
	}
	for i, line := range bytes.Split(plaintext.Decode(text), []byte("\n")) {
		for _, key := range plaintext.Lines(line) { // a lone CR also ends a key
			switch {
			case bytes.Contains(key, []byte("-----BEGIN")):
				return fmt.Errorf("line %d starts a PEM block, which is not a shared secret; %s", i+1, remedy)
			case !utf8.Valid(key):
				return fmt.Errorf("line %d is not UTF-8 text; %s", i+1, remedy)
			case len(key) < minKeyBytes:
				return fmt.Errorf("line %d has %d bytes and needs at least %d; %s", i+1, len(key), minKeyBytes, remedy)
			}
		}
	}
	return nil
}

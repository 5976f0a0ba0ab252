// Package plaintext turns what editors, shells and other programs write into UTF-8 text. It is the one place that knows
// of byte order marks and line ends.
package plaintext

import (
	"bytes"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns raw without its byte order mark, and in UTF-8 if the mark says UTF-16. Other bytes stay as they are,
// valid or not, since they may be a password.
func Decode(raw []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), raw) // Neither decoder refuses any input.
	return text
}

// Trim returns the decoded text without the spaces and line ends around it.
func Trim(raw []byte) []byte { return bytes.TrimSpace(Decode(raw)) }

// Lines returns the lines that are not blank. Each has been through [Trim], because concatenating two files leaves the
// second one's byte order mark at the start of a line.
func Lines(raw []byte) [][]byte {
	var lines [][]byte
	for line := range bytes.FieldsFuncSeq(Decode(raw), func(r rune) bool { return r == '\n' || r == '\r' }) {
		if line = Trim(line); len(line) > 0 {
			lines = append(lines, line)
		}
	}
	return lines
}

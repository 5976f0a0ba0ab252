package cli

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

// Size is a flag value in bytes. As in Kubernetes, 64Ki and 64KiB are 65,536 bytes, while 64k and 64kB are 64,000.
type Size int64

var sizeUnits = map[string]float64{
	"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12,
	"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
}

// Set parses a size, whatever its case and with or without a space before the unit.
func (s *Size) Set(text string) error {
	text = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(text)), "b")
	number := strings.TrimRight(text, "kmgti")
	unit, known := sizeUnits[text[len(number):]]
	n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	bytes := n * unit
	if err != nil || !known || bytes < 0 || bytes >= math.MaxInt64 || bytes != math.Trunc(bytes) {
		return errors.New("want a whole number of bytes, such as 65536, 64KiB or 1.5Mi")
	}
	*s = Size(bytes)
	return nil
}

// String uses the largest binary unit that divides the size.
func (s Size) String() string {
	unit := ""
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if s == 0 || s%1024 != 0 {
			break
		}
		s, unit = s/1024, larger
	}
	return strconv.FormatInt(int64(s), 10) + unit
}

// Type names the value in help.
func (Size) Type() string { return "size" }

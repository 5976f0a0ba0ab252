package json

import (
	"fmt"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// A message is parsed on its loop, at over a microsecond for each value. These bound how long one message holds up other
// clients, and what share of the loop one client gets.
const (
	maxDepth = 8 // No command has more than 4.
	// maxElements is of one list or object. It is above the longest that a command may have, so that a StateServer's own
	// error explains a list that is a little too long.
	maxElements = protocol.MaxCursors + 100

	// Each so many values and bytes count as a further command.
	valuesPerCommand = 64
	bytesPerCommand  = 16 << 10
)

func extraCost(message []byte) int {
	values, _ := measure(message)
	return values/valuesPerCommand + len(message)/bytesPerCommand
}

// measure returns about how many values a message has, or an error where it passes a limit. It does not check the syntax.
func measure(message []byte) (values int, _ error) {
	var commas [maxDepth + 1]int // in the list or object at each depth
	depth, inString := 0, false
	for i := 0; i < len(message); i++ {
		switch b := message[i]; {
		case b == '"':
			inString = !inString
		case inString && b == '\\':
			i++
		case inString:
		case b == '[' || b == '{':
			if depth++; depth > maxDepth {
				return values, fmt.Errorf("JSON is nested more than %d deep %s", maxDepth, position(message, i+1))
			}
			commas[depth], values = 0, values+1
		case b == ']' || b == '}':
			depth = max(depth-1, 0)
		case b == ',':
			if commas[depth], values = commas[depth]+1, values+1; commas[depth] >= maxElements {
				return values, fmt.Errorf("a list or an object has more than %d elements %s", maxElements, position(message, i+1))
			}
		}
	}
	return values, nil
}

// position describes an offset, with the text before it, which most often has the name of the field.
func position(message []byte, offset int) string {
	return fmt.Sprintf("at byte %d, after `%s`", offset, message[max(offset-48, 0):offset])
}

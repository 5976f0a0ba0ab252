package archiver

import (
	"slices"
	"strings"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/stateserver/internal/group"
	"github.com/holdfast-im/holdfast/stateserver/internal/redisx"
	"github.com/holdfast-im/holdfast/stateserver/internal/session"
	"github.com/holdfast-im/holdfast/stateserver/internal/stream"
)

// The archive has a copy of a slot's other parts, field by field, and does not interpret them. A new part is archived once it is listed
// here and its scripts call journal.
var (
	hashParts      = []string{stream.KeyRows, stream.KeyMarks, stream.KeyRanges, stream.KeyGroups, session.KeyKicks}
	sortedSetParts = []string{stream.KeyOrder, stream.KeyIndex, group.KeyMembers, group.KeyFormer, group.KeyLeft}
	mirroredParts  = slices.Concat([]string{redisx.KeyMeta, stream.KeySnapshot}, hashParts, sortedSetParts)

	// copiedParts are those that lua/copy.lua reads. The rewritten messages go to their entries.
	copiedParts = append(slices.Clone(mirroredParts), stream.KeyRewritten)
	// checkpointParts expire with their stream.
	checkpointParts = []string{stream.KeyRows, stream.KeyOrder, stream.KeyIndex}
	// derivedParts are dropped with a slot, and are not copied.
	derivedParts = []string{stream.KeyDedupe, stream.KeyDedupeOlder, stream.KeySaved, redisx.KeyReceipts}
)

// isMirroredMeta reports whether a field of meta is archived. The others describe the log, or the copy itself.
func isMirroredMeta(field string) bool {
	return strings.HasPrefix(field, stream.BlockField("")) ||
		slices.Contains([]string{"pinned", "watermark", "snapshot", "changed", "version", "deleting", "seen", "forgot"}, field)
}

// keys returns the keys that lua/lib/slot.lua expects, and then more parts.
func (a *Archiver) keys(name string, more ...[]string) []string {
	return a.stores.Streams.Keys(name, append([]string{redisx.KeyJournal}, slices.Concat(more...)...)...)
}

func parseStream(name string) (kind protocol.StreamKind, id string) {
	prefix, id, _ := strings.Cut(name, ":")
	return protocol.StreamKind(prefix), id
}

func isTopic(name string) bool {
	kind, _ := parseStream(name)
	return kind == protocol.KindTopic
}

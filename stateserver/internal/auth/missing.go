package auth

import (
	"crypto/sha256"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// A cache in front of the key set is assumed to serve an old copy for as long as its headers allow, within these
	// bounds.
	minCacheLife = 5 * time.Minute
	maxCacheLife = time.Hour

	maxMissingKeys = 1024
)

var (
	errKeyPending = status.Error(codes.Unavailable, "the token's key is not in the key set yet")
	errKeyUnknown = Refused("its key is not in the key set")
)

// missingKeys tracks the key IDs that a key set lacks, oldest first. A cache in front of the set may be hiding a new
// key, so an ID is pending for a while before it is refused. When the list is full the oldest ID is dropped, and starts
// its wait again. So a flood of made-up IDs can delay a refusal, but cannot hasten one.
type missingKeys []missingKey

type missingKey struct {
	id       [sha256.Size]byte // hashed, since a client chooses its length
	since    time.Time
	replaced bool // it left the set as another key came, and so is refused at once
}

func (m missingKeys) index(id string) int {
	hash := sha256.Sum256([]byte(id))
	return slices.IndexFunc(m, func(k missingKey) bool { return k.id == hash })
}

func (m *missingKeys) add(id string, now time.Time, replaced bool) {
	if len(*m) == maxMissingKeys {
		*m = slices.Delete(*m, 0, 1)
	}
	*m = append(*m, missingKey{sha256.Sum256([]byte(id)), now, replaced})
}

// errorFor returns the error for a token whose key a fetch has just failed to bring.
func (m *missingKeys) errorFor(id string, now time.Time, cacheLife time.Duration) error {
	i := m.index(id)
	if i < 0 {
		m.add(id, now, false)
		return errKeyPending
	}
	if k := (*m)[i]; k.replaced || now.Sub(k.since) >= cacheLife {
		return errKeyUnknown
	}
	return errKeyPending
}

// update records a change of the set. A key that has gone counts as replaced only if the set also has a key that was
// never seen before. Otherwise the set may just be an older copy, from another cache.
func (m *missingKeys) update(before, after []key, now time.Time) {
	newer := false
	for _, k := range after {
		i := m.index(k.id)
		returned := i >= 0 && (*m)[i].replaced
		newer = newer || (!returned && !hasKey(before, k.id))
		if i >= 0 {
			*m = slices.Delete(*m, i, i+1)
		}
	}
	for _, k := range before {
		if newer && !hasKey(after, k.id) && m.index(k.id) < 0 {
			m.add(k.id, now, true)
		}
	}
}

func hasKey(keys []key, id string) bool {
	return slices.ContainsFunc(keys, func(k key) bool { return k.id == id })
}

var maxAgeDirective = regexp.MustCompile(`(?i)\b(?:max-age|s-maxage)="?(\d+)`)

// cacheLife returns for how long a cache may go on serving a response.
func cacheLife(h http.Header) time.Duration {
	life := minCacheLife
	for _, match := range maxAgeDirective.FindAllStringSubmatch(strings.Join(h.Values("Cache-Control"), ","), -1) {
		seconds, _ := strconv.ParseInt(match[1], 10, 32) // It is the largest int32 if it is too large.
		life = max(life, time.Duration(seconds)*time.Second)
	}
	return min(life, maxCacheLife)
}

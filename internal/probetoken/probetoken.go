// Package probetoken makes and checks the token with which the operator logs in to test a cluster.
//
// The token is signed with the cluster key, so it works however users are authenticated and reaches no hook. It is good
// for two minutes, for one probe user, and for [Topic] alone. Its form must never change, or an operator could not probe
// StateServers of another release.
package probetoken

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-im/holdfast/internal/clusterkey"
)

// Topic is the ID of the topic that carries the probes' messages, and begins the IDs of the probe users.
const Topic = "holdfast.im/probe"

const (
	prefix   = "holdfast-probe."
	lifetime = 2 * time.Minute // Clocks may differ by one.
)

// Owns reports whether the ID of a user or topic is one of the probes'.
func Owns(id string) bool { return id == Topic || strings.HasPrefix(id, Topic+"/") }

// New returns a token for the probe user with a number. Probes that run at once need different users, as a cluster may
// allow each only one connection.
func New(keys *clusterkey.Keyring, number int, now time.Time) string {
	claims := fmt.Sprintf("%s%d.%d", prefix, number, now.Add(lifetime).Unix())
	return claims + "." + hex.EncodeToString(keys.Sign([]byte(claims)))
}

// Is reports whether a token has the form of a probe's, be it valid or not.
func Is(token string) bool { return strings.HasPrefix(token, prefix) }

// Verify returns the user of a valid token, and when it expires.
func Verify(keys *clusterkey.Keyring, token string, now time.Time) (user string, expiry time.Time, ok bool) {
	parts := strings.SplitN(token, ".", 4)
	if !Is(token) || len(parts) != 4 {
		return "", time.Time{}, false
	}
	seconds, _ := strconv.ParseInt(parts[2], 10, 64) // What does not parse has expired.
	proof, err := hex.DecodeString(parts[3])
	if expiry = time.Unix(seconds, 0); err != nil || now.After(expiry) || !keys.Verify([]byte(strings.Join(parts[:3], ".")), proof) {
		return "", time.Time{}, false
	}
	return Topic + "/" + parts[1], expiry, true
}

//go:build autobahn

package gateway

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gobwas/ws"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/gateway/internal/codec"
	jsoncodec "github.com/holdfast-im/holdfast/gateway/internal/codec/json"
	"github.com/holdfast-im/holdfast/internal/envelope"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// echoCodec makes a gateway with a fakeServer the echo server that Autobahn needs. Text is still judged by the JSON codec.
func echoCodec(op ws.OpCode) *codec.Codec {
	return &codec.Codec{
		Subprotocol: "echo", OpCode: op,
		Decode: func(message []byte) ([]byte, error) {
			if _, err := jsoncodec.Codec.Decode(message); op == ws.OpText && err != nil && !errors.As(err, new(*codec.RefusalError)) {
				return nil, err
			}
			return []byte(encoded(protocol.FirstApplicationType, string(message))), nil
		},
		Encode: func(head, tail []byte) ([]byte, []byte) {
			return envelope.Read(slices.Concat(head, tail)).GetData(), nil
		},
	}
}

// binaryCases are those that send binary messages. A connection has one kind of message, so they get their own gateway.
var binaryCases = []string{"1.2.*"}

// TestAutobahn runs the suite's cases 1 to 7 and 10. Case 9 is about speed, with messages over our limit, and 12 and 13
// are about compression, which the gateway does not offer.
func TestAutobahn(t *testing.T) {
	for _, scheme := range []string{"ws", "wss"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			outcomes := runAutobahn(t, scheme, ws.OpText, []string{"*"}, append([]string{"9.*", "12.*", "13.*"}, binaryCases...))
			maps.Copy(outcomes, runAutobahn(t, scheme, ws.OpBinary, binaryCases, []string{}))
			byBehavior := map[string][]string{}
			for _, id := range slices.Sorted(maps.Keys(outcomes)) {
				o := outcomes[id]
				if byBehavior[o.Behavior] = append(byBehavior[o.Behavior], id); o.Behavior == "FAILED" || o.BehaviorClose != "OK" && o.BehaviorClose != "INFORMATIONAL" {
					t.Errorf("case %s: %+v", id, o)
				}
			}
			t.Logf("%d cases: %d OK; non-strict %v; informational %v", len(outcomes), len(byBehavior["OK"]), byBehavior["NON-STRICT"], byBehavior["INFORMATIONAL"])
			if len(byBehavior["OK"]) == 0 {
				t.Error("no case passed")
			}
		})
	}
}

type autobahnOutcome struct{ Behavior, BehaviorClose string }

func runAutobahn(t *testing.T, scheme string, op ws.OpCode, cases, excluded []string) map[string]autobahnOutcome {
	t.Helper()
	g, dir := start(t, newFakeServer(t), func(c *Config) {
		if c.codecs, c.MaxMessageBytes = []*codec.Codec{echoCodec(op)}, 2<<20; scheme == "wss" {
			withTLS(t)(c)
		}
	}), t.TempDir()
	spec, err := json.Marshal(map[string]any{
		"outdir": dir, "cases": cases, "exclude-cases": excluded,
		"servers": []any{map[string]any{"agent": "gateway", "url": scheme + "://" + g.Addr(), "protocols": []string{"echo"}, "hostname": "localhost"}},
	})
	check(t, errors.Join(err, os.WriteFile(filepath.Join(dir, "spec.json"), spec, 0o600)))
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "wstest"), "-m", "fuzzingclient", "-s", filepath.Join(dir, "spec.json"))
	cmd.Env = append(os.Environ(), "SSL_CERT_FILE="+testenv.AuthorityFile(t))
	out, runErr := cmd.CombinedOutput()
	var index map[string]map[string]autobahnOutcome
	report, err := os.ReadFile(filepath.Join(dir, "index.json"))
	if err := errors.Join(runErr, err, json.Unmarshal(report, &index)); err != nil || len(index["gateway"]) == 0 {
		t.Fatalf("%v:\n%s", err, out)
	}
	return index["gateway"]
}

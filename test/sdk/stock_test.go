//go:build sdk

package sdk

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// History keeps 5 of 20 changes, and the snapshot is at the second.
func TestStockExamplesRefuseATruncatedTopic(t *testing.T) {
	t.Parallel()
	for name, example := range map[string]struct {
		consumer                func(t *testing.T, url, token, dir string) *exec.Cmd
		change, snapshot, total string
	}{
		"go": {func(t *testing.T, url, token, dir string) *exec.Cmd {
			return exec.Command(testenv.Build(t, "./examples/stock"), "consume", "-url", url, "-token", token, "-db", filepath.Join(dir, "stock.db"))
		}, `{"item":"apples","delta":1}`, `{"apples":%d}`, `"apples"=(\d+)`},
		"java": {func(t *testing.T, url, token, dir string) *exec.Cmd {
			cmd := javaCommand(t, "im.holdfast.examples.StockLedger")
			cmd.Args = append(cmd.Args, url, token, "jdbc:h2:"+filepath.Join(dir, "stock")+";DB_CLOSE_DELAY=-1;WRITE_DELAY=0")
			return cmd
		}, "apples +1", "apples %d", `apples=(\d+)`},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, dir := rig.New(t), t.TempDir()
			api, url := cluster.StateServer("--history-size", "5").API, cluster.Gateway().URL
			var head *protocol.Cursor
			putSnapshot := func() {
				_, err := api.PutSnapshot(t.Context(), &backend.PutSnapshotRequest{Cursor: head, Data: fmt.Appendf(nil, example.snapshot, head.GetSeq())})
				check(t, err)
			}
			addUpTo := func(seq uint64) {
				for head.GetSeq() < seq {
					sent, err := api.Send(t.Context(), &backend.SendRequest{Message: &protocol.MessageCommand{
						Uuid: strconv.FormatUint(head.GetSeq(), 10), SenderId: publisher, Content: example.change,
						ReceiverId: "stock", ConversationType: protocol.ConversationTopic,
					}})
					check(t, err)
					head = sent.GetCursor()
				}
			}
			addUpTo(2)
			putSnapshot()
			addUpTo(20)

			total := regexp.MustCompile(example.total)
			refusingConsumer := func() *testenv.Process {
				p := testenv.StartCmd(t, example.consumer(t, url, cluster.Token(user), dir))
				testenv.Eventually(t, "a second refusal", func() error {
					log := p.Log()
					if total.MatchString(log) {
						t.Fatalf("it has added up a part of the topic:\n%s", log)
					}
					if strings.Count(log, "no snapshot covers them") < 2 {
						return fmt.Errorf("it printed %q", log)
					}
					return nil
				})
				return p
			}
			refusingConsumer().Kill()
			consumer := refusingConsumer()

			putSnapshot()
			addUpTo(21)
			testenv.Eventually(t, "a total of 21", func() error {
				if all := total.FindAllStringSubmatch(consumer.Log(), -1); len(all) == 0 || all[len(all)-1][1] != "21" {
					return fmt.Errorf("the totals are %q", all)
				}
				return nil
			})
		})
	}
}

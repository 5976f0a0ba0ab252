//go:build sdk

package sdk

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// The Java client's own tests run against `holdfast dev`, which has neither tokens that expire nor an application's
// commands.
func TestJavaRenewsItsTokenAndCallsACommand(t *testing.T) {
	t.Parallel()
	cluster := rig.New(t)
	standard := cluster.Binary
	cluster.Binary = testenv.Build(t, "./examples/custom-command")
	cluster.StateServer()
	cluster.Binary = standard

	cmd := javaCommand(t, "im.holdfast.driver.Renewal")
	cmd.Args = append(cmd.Args, cluster.Gateway().URL)
	stdin, err := cmd.StdinPipe()
	check(t, err)
	java := testenv.StartCmd(t, cmd)
	giveToken := func(nth int, token func() string) {
		testenv.Eventually(t, "the request for a token", func() error {
			if asked := strings.Count(java.Log(), "token?"); asked < nth {
				return fmt.Errorf("it has asked %d times", asked)
			}
			return nil
		})
		fmt.Fprintln(stdin, token())
	}

	var expiry time.Time
	giveToken(1, func() string {
		expiry = time.Now().Add(16 * time.Second) // The client gets a quarter of this to replace it.
		return cluster.Sign(jwt.MapClaims{"sub": user, "exp": expiry.Unix()})
	})
	giveToken(2, func() string { return cluster.Token(user) })
	time.Sleep(time.Until(expiry) + 2*time.Second) // By then the gateway would have closed the connection.
	fmt.Fprintln(stdin, "hello")

	const want = "Connecting token? Connected token? alice: HELLO Closed"
	code, got := java.Wait(), strings.Join(strings.Fields(java.Log()), " ")
	if code != 0 || got != want {
		t.Errorf("it exited with %d and printed %q, want %q", code, got, want)
	}
}

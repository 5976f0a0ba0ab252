package attempt

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestCallsAreGivenUpWhileTheGatewayIsNotHeard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := StartClock(t.Context())
		after := func(wait time.Duration, what string, want bool) {
			t.Helper()
			time.Sleep(wait)
			if c.GivenUp() != want || c.Ended() {
				t.Errorf("%s: given up: %t, over: %t", what, c.GivenUp(), c.Ended())
			}
		}
		after(time.Minute, "a gateway that sets no deadlines", false)

		deadline := c.Now() + 1000
		c.NoteBatch(deadline)
		after(2900*time.Millisecond, "a short silence", false)
		after(200*time.Millisecond, "a link that is cut", true)
		c.NoteBatch(deadline)
		after(0, "a batch that was held up", true)
		c.NoteBatch(c.Now() + 1000)
		after(0, "a new batch", false)
		c.NoteBatch(0)
		after(time.Minute, "a gateway that has closed its side", false)
	})
}

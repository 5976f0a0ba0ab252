package usage_test

import (
	"testing"
	"time"

	"github.com/holdfast-im/holdfast/stateserver/internal/storetest"
	"github.com/holdfast-im/holdfast/stateserver/internal/usage"
)

func TestUsage(t *testing.T) {
	storetest.Run(t, map[string]func(*storetest.Fixture){
		"usage is counted by the day": testUsage,
	})
}

func testUsage(f *storetest.Fixture) {
	counter := usage.SentBytes(f.DB)
	charge := func(bytes int64) usage.Usage {
		used, err := counter.Charge(f.T.Context(), "alice", bytes)
		f.OK(err)
		return used
	}
	ends := f.Now().Add(24 * time.Hour)
	charge(100)
	f.Advance(23 * time.Hour)
	f.Equal("usage", charge(50), usage.Usage{Amount: 150, Ends: ends})
	f.Advance(time.Hour)
	f.Equal("usage on the next day", charge(0).Amount, int64(0))
}

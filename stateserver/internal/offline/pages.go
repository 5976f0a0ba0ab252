package offline

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
)

// scanLife is for how long a scan is reused, for each member in it: a second for a full page, and next to nothing for a
// small group. So a page costs at most 500 look-ups a second, however many messages there are.
const scanLife = 2 * time.Millisecond

// pageScans lets the messages of a group share one scan of each page of its members.
//
// A scan is valid for the messages that were stored before it began, since a member whom it finds connected receives
// those. A later message waits for the next scan.
type pageScans struct {
	head func(ctx context.Context, stream string) (*protocol.Cursor, error)
	scan func(ctx context.Context, users []string) (absent []string, err error)

	mu    sync.Mutex
	scans map[pageKey]*pageScan
}

type pageKey struct{ stream, after string }

// pageScan is one look at who is connected. Its fields are set before done is closed.
type pageScan struct {
	done, expired chan struct{}

	head          *protocol.Cursor // of the group, before the scan
	users, absent []string         // sorted
	err           error
}

func newPageScans(head func(context.Context, string) (*protocol.Cursor, error), scan func(context.Context, []string) ([]string, error)) *pageScans {
	return &pageScans{head: head, scan: scan, scans: map[pageKey]*pageScan{}}
}

// absent returns who has no connection for the message at a cursor, among the sorted users of the page that follows the
// member after.
func (p *pageScans) absent(ctx context.Context, message *protocol.Cursor, after string, users []string) ([]string, error) {
	for {
		s, own := p.latest(ctx, pageKey{message.GetStream(), after}, users)
		switch {
		case s.err != nil:
			return nil, s.err
		case own || s.head.GetEpoch() == message.GetEpoch() && s.head.GetSeq() >= message.GetSeq():
			return p.lookUp(ctx, s, users)
		}
		<-s.expired
	}
}

// latest returns a page's current scan once that is done. If there is none it scans users itself, and own is true.
func (p *pageScans) latest(ctx context.Context, key pageKey, users []string) (s *pageScan, own bool) {
	p.mu.Lock()
	s = p.scans[key]
	if own = s == nil; own {
		s = &pageScan{done: make(chan struct{}), expired: make(chan struct{}), users: users}
		p.scans[key] = s
	}
	p.mu.Unlock()
	if !own {
		<-s.done
		return s, false
	}

	if s.head, s.err = p.head(ctx, key.stream); s.err == nil {
		s.absent, s.err = p.scan(ctx, users)
	}
	close(s.done)
	time.AfterFunc(scanLife*time.Duration(len(users)), func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.scans, key)
		close(s.expired)
	})
	return s, true
}

// lookUp returns the absent among users, sorted. It scans those whom s lacks, as after a change of members.
func (p *pageScans) lookUp(ctx context.Context, s *pageScan, users []string) ([]string, error) {
	var absent, unknown []string
	for _, user := range users {
		if _, found := slices.BinarySearch(s.absent, user); found {
			absent = append(absent, user)
		} else if _, found := slices.BinarySearch(s.users, user); !found {
			unknown = append(unknown, user)
		}
	}
	more, err := p.scan(ctx, unknown)
	absent = append(absent, more...)
	slices.Sort(absent)
	return absent, err
}

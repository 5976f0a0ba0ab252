//go:build linux

package main

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/testenv"
)

const (
	// busyUser owns the inbox whose pages are read.
	busyUser = "busy"
	// A conversation has so many pages of screenMessages.
	pagesOfConversation = 10
	// rowsForEach is how many rows the archive is given for each that the StateServer wrote.
	rowsForEach = 50
)

// A page is screenMessages messages from one peer in the busy inbox.
type page struct {
	peer string
	seqs []uint64 // newest first
}

// A filledArchive is a set of processes whose archive has a busy inbox among many other rows.
type filledArchive struct {
	*trialRun
	size   string
	unread []*page   // in random order
	millis []float64 // of each page that has been timed
}

// oldPages reads from a small archive and from one in which both the table and the inbox are ten times as large. The
// two take turns, so that a drifting machine favours neither. No page is read twice.
func oldPages(s *trialRun) {
	const turns = 4
	peers := s.count(20)
	// The large one is filled first. The small one would be slower after waiting minutes for that, which flatters the ratio.
	large := fillArchive(s, "large", 10*peers)
	archives := []*filledArchive{fillArchive(s.twin("small"), "small", peers), large}
	pages := len(archives[0].unread) / (1 + turns)
	if pages == 0 {
		s.t.Fatalf("only %d pages have left Redis", len(archives[0].unread))
	}
	for _, a := range archives {
		a.readPages(pages) // The first ones open connections and plan queries.
	}
	for range turns {
		for _, a := range archives {
			a.cpu(a.size+".cpu", s.seconds(1), func() float64 {
				a.millis = append(a.millis, a.readPages(pages)...)
				return float64(turns * pages)
			})
		}
		slices.Reverse(archives)
	}
	for _, a := range archives {
		s.figures[a.size] = median(a.millis)
	}
	s.figures["pages"], s.figures["times"] = float64(turns*pages), s.figures["large"]/s.figures["small"]
}

// fillArchive has the StateServer write the busy inbox, and then multiplies the rows in PostgreSQL.
func fillArchive(s *trialRun, size string, peers int) *filledArchive {
	began := time.Now()
	pages := s.writeBusyInbox(userIDs("peer", peers))
	s.multiplyRows(s.count(rowsForEach))
	rows := float64(copies * len(pages) * screenMessages * s.count(rowsForEach))
	s.checkArchived(rows)
	s.tidyDatabase()
	s.figures[size+".disk"], _ = s.databaseBytes()
	s.figures[size+".rows"], s.figures[size+".fill"] = rows, time.Since(began).Seconds()

	// Only the pages that have wholly left Redis are read.
	logs := s.redisKeys("*{" + protocol.KindUser.Stream(busyUser) + "}:log")
	if len(logs) != 1 {
		s.t.Fatalf("Redis has the logs %v for the busy inbox", logs)
	}
	kept, _ := s.shards[0].Do("LLEN", logs[0]).(int64)
	trimmed := uint64(len(pages)*screenMessages) - uint64(kept)
	pages = slices.DeleteFunc(pages, func(p *page) bool { return p.seqs[0] > trimmed })
	rand.Shuffle(len(pages), func(i, j int) { pages[i], pages[j] = pages[j], pages[i] })
	return &filledArchive{trialRun: s, size: size, unread: pages}
}

// writeBusyInbox has the peers send one message each, over and over, so that no two messages of a conversation are
// close together. It returns all pages, once they are archived.
func (s *trialRun) writeBusyInbox(peers []string) (pages []*page) {
	for range pagesOfConversation {
		pageOf := map[string]*page{}
		for _, peer := range peers {
			pageOf[peer] = &page{peer: peer}
			pages = append(pages, pageOf[peer])
		}
		for range screenMessages {
			s.forEach(peers, func(peer string) error {
				request := &backend.SendRequest{Message: newMessage(peer, protocol.ConversationDirect, busyUser)}
				sent, err := s.server.API.Send(s.t.Context(), request)
				pageOf[peer].seqs = slices.Insert(pageOf[peer].seqs, 0, sent.GetCursor().GetSeq())
				return err
			})
		}
		s.awaitArchived() // The inbox's backlog has a limit.
	}
	return pages
}

// readPages reads and checks so many pages, one at a time, and returns the milliseconds that each took.
func (a *filledArchive) readPages(n int) (millis []float64) {
	for _, p := range a.unread[:n] {
		began := time.Now()
		got, err := a.server.API.GetMessages(a.t.Context(), &backend.GetMessagesRequest{
			UserId: busyUser, Conversation: protocol.KindUser.Stream(p.peer), BeforeSeq: p.seqs[0] + 1, Limit: screenMessages,
		})
		millis = append(millis, time.Since(began).Seconds()*1000)
		testenv.Check(a.t, err)
		var seqs []uint64
		for _, entry := range got.GetEntries() {
			seqs = append(seqs, entry.GetCursor().GetSeq())
		}
		if !slices.Equal(seqs, p.seqs) {
			a.t.Fatalf("a page of %s has the seqs %v, not %v", p.peer, seqs, p.seqs)
		}
	}
	a.unread = a.unread[n:]
	return millis
}

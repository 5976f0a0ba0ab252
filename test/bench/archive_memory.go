//go:build linux

package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/internal/load"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

const (
	// evictAfter stands for the default of a day.
	evictAfter = "4s"
	// evictionLimit bounds the wait for several sweeps, after each of which a StateServer rests.
	evictionLimit = 10 * time.Minute
	// messagesOfPair is the history of every user. It is short, so that the active users' messages hide nothing that
	// the idle ones leave behind.
	messagesOfPair = 2
)

// idleMemory compares Redis with only the active users against the same Redis once 99 times as many have come and gone.
func idleMemory(s *trialRun) {
	s.leaveIdle(userIDs("first", 2), 0) // This loads the scripts, whose memory is not the users'.
	empty := s.redisBytes()

	pairs := s.count(500)
	active := s.generator(load.Direct, pairs)
	s.connect(active)
	s.send(active, load.Plan{Messages: messagesOfPair * pairs, InFlight: 100})
	s.awaitArchived()
	s.figures["empty"], s.figures["few"] = empty, s.redisBytes()-empty

	s.leaveIdle(userIDs("idle-user", 99*len(active.Users)), len(active.Users))
	s.figures["many"] = s.redisBytes() - empty
	s.figures["evictions"] = s.server.Metric(rig.ArchiveMetric + "evictions_total")
	s.figures["times"] = s.figures["many"] / s.figures["few"]

	s.checkArchived(float64(messagesOfPair * (2 + 100*len(active.Users))))
	s.send(active, load.Plan{Messages: pairs, InFlight: 100}) // The active users must still be connected.
}

// leaveIdle stores the messages of pairs of users through the backend API. Then it waits until they have been evicted,
// and Redis has only the inboxes of so many active users.
func (s *trialRun) leaveIdle(users []string, active int) {
	senders, receiverOf := []string(nil), map[string]string{}
	for pair := range slices.Chunk(users, 2) {
		senders, receiverOf[pair[0]] = append(senders, pair[0]), pair[1]
	}
	s.forEach(senders, func(sender string) error {
		var messages []*protocol.MessageCommand
		for range messagesOfPair {
			messages = append(messages, newMessage(sender, protocol.ConversationDirect, receiverOf[sender]))
		}
		return s.store(messages)
	})

	testenv.EventuallyWithin(s.t, evictionLimit, "the idle users to be evicted", func() error {
		s.pause(s.seconds(1)) // Listing the keys more often would hold up the eviction.
		if inboxes := len(s.redisKeys("*{user:*}:meta")); inboxes != active {
			return fmt.Errorf("%d inboxes are in Redis, not the %d active ones", inboxes, active)
		}
		return nil
	})
}

func (s *trialRun) redisKeys(pattern string) []any {
	keys, _ := s.shards[0].Do("KEYS", pattern).([]any)
	return keys
}

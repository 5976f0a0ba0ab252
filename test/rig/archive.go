package rig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// ArchiveMetric is the prefix of the archive's metrics.
const ArchiveMetric = "holdfast_stateserver_archive_"

// Archive starts a PostgreSQL. The StateServers that start from now on archive to it, and get the given flags too.
func (c *Cluster) Archive(flags ...string) *testenv.PostgresServer {
	c.t.Helper()
	postgres := testenv.Postgres(c.t)
	c.ArchiveTo(postgres.URL, flags...)
	return postgres
}

// ArchiveTo is [Cluster.Archive] for a database that exists.
func (c *Cluster) ArchiveTo(url string, flags ...string) {
	c.ArchiveFlags = append([]string{"--archive", url}, flags...)
}

// ArchiveStatus is what /statusz says of the archive.
type ArchiveStatus struct {
	Problem    string  `json:"problem"`
	LagSeconds float64 `json:"lag_seconds"`
	Mixed      bool    `json:"mixed"`
	Sweeping   bool    `json:"sweeping"`
	AllInRedis bool    `json:"all_in_redis"`
}

// ErrNoArchive is returned by ArchiveStatus for a StateServer that runs without an archive.
var ErrNoArchive = errors.New("the StateServer reports no archive")

// ArchiveStatus reads /statusz. Any goroutine may call it.
func (s *StateServer) ArchiveStatus() (ArchiveStatus, error) {
	page, err := s.Get("/statusz")
	if err != nil {
		return ArchiveStatus{}, err
	}
	var status struct{ Archive *ArchiveStatus }
	if err := json.Unmarshal([]byte(page), &status); err != nil {
		return ArchiveStatus{}, err
	}
	if status.Archive == nil {
		return ArchiveStatus{}, ErrNoArchive
	}
	return *status.Archive, nil
}

// AwaitArchiveStatus waits until the StateServer reports a status that ok accepts, and returns it.
func (s *StateServer) AwaitArchiveStatus(ok func(ArchiveStatus) bool) (status ArchiveStatus) {
	s.t.Helper()
	testenv.Eventually(s.t, "the archive's status", func() (err error) {
		if status, err = s.ArchiveStatus(); err == nil && !ok(status) {
			err = fmt.Errorf("it is %+v", status)
		}
		return err
	})
	return status
}

// AwaitArchived waits until every running StateServer that has an archive says that it has nothing left to archive.
func (c *Cluster) AwaitArchived() {
	c.t.Helper()
	testenv.Eventually(c.t, "all to be archived", func() error {
		verdict := ErrNoArchive
		for _, s := range c.servers {
			if s == nil || s.Exited() {
				continue
			}
			switch err := s.caughtUp(); {
			case err == nil:
				verdict = nil
			case !errors.Is(err, ErrNoArchive):
				return fmt.Errorf("%s: %w", s.Addr, err)
			}
		}
		return verdict
	})
}

func (s *StateServer) caughtUp() error {
	status, err := s.ArchiveStatus()
	if err != nil {
		return err
	}
	pending := s.Metric(ArchiveMetric + "pending_streams")
	if status.Problem != "" || status.LagSeconds > 0 || status.Sweeping || pending > 0 {
		return fmt.Errorf("%v streams are pending, and the status is %+v", pending, status)
	}
	return nil
}

// Feed is a reader of the archive's feed, which keeps all that it has read. Its zero value starts at the oldest entry.
type Feed struct {
	Limit     uint32 // of a page; 0 is the server's default
	Token     string
	Entries   []*backend.HistoryEntry
	Deleted   []*protocol.Cursor
	Truncated bool // whether any page was
}

// CatchUp reads pages until one is empty. After an error, a later call goes on from the last page that was read. Any
// goroutine may call it, one at a time.
func (f *Feed) CatchUp(ctx context.Context, api backend.BackendClient) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		page, err := api.ReadFeed(ctx, &backend.ReadFeedRequest{PageToken: f.Token, Limit: f.Limit})
		if err != nil {
			return err
		}
		f.Token, f.Truncated = page.GetNextPageToken(), f.Truncated || page.GetTruncated()
		f.Entries, f.Deleted = append(f.Entries, page.GetEntries()...), append(f.Deleted, page.GetDeleted()...)
		if len(page.GetEntries())+len(page.GetDeleted()) == 0 {
			return nil
		}
	}
}

// Of returns the entries of one stream, in the order in which they were read.
func (f *Feed) Of(stream string) (entries []*backend.HistoryEntry) {
	for _, entry := range f.Entries {
		if entry.GetCursor().GetStream() == stream {
			entries = append(entries, entry)
		}
	}
	return entries
}

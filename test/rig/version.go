package rig

import (
	"testing"

	"github.com/holdfast-im/holdfast/test/testenv"
)

// Version is a state of Holdfast's source that programs are built from.
type Version string

// The versions that must work together.
const (
	Today    Version = "today"   // the work tree
	Released Version = "release" // the commit that hack/release.sh names
)

// Root returns the directory of the version's source.
func (v Version) Root(t testing.TB) string {
	t.Helper()
	if v == Released {
		return testenv.ReleaseRoot(t)
	}
	return testenv.Root(t)
}

// Build compiles one of the version's main packages, and returns the binary's path.
func (v Version) Build(t testing.TB, pkg string) string {
	t.Helper()
	if v == Released {
		return testenv.BuildReleased(t, pkg)
	}
	return testenv.Build(t, pkg)
}

// Of returns the same cluster, but what is started through it has the given version, as in
// cluster.Of(rig.Released).Gateway(). The release has no archive, so its StateServers are given none.
func (c *Cluster) Of(v Version) *Cluster {
	c.t.Helper()
	view := *c
	view.Binary = v.Build(c.t, "./cmd/holdfast")
	if v == Released {
		view.ArchiveFlags = nil
	}
	return &view
}

//go:build e2e

package e2e

import (
	"fmt"
	"testing"
)

// TestKustomize installs the operator from config/default, and chats through the smallest IMCluster.
func TestKustomize(t *testing.T) {
	installByKustomize(t)
	spec := ""
	if *redisImage != "" {
		spec = fmt.Sprintf("redis: {image: %q}", *redisImage)
	}
	c := newIMCluster(t, "restricted", spec)
	c.awaitReady(t)
	finishUnbroken(t, c.chat(t, 10))
}

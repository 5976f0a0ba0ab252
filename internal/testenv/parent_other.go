//go:build !linux

package testenv

import "os/exec"

// Only Linux can tie a child's life to its parent's. Elsewhere a test process
// that dies before its clean-ups leaves its children behind.

func dieWithParent(*exec.Cmd) {}

func dieWithParentPrefix() string { return "" }

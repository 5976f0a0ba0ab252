//go:build !linux

package testenv

import "syscall"

// dieWithParent does nothing, since only Linux can tie a child's life to its parent's.
func dieWithParent(*syscall.SysProcAttr, syscall.Signal) {}

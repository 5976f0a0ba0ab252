package testenv

import "syscall"

// dieWithParent has the kernel signal a child when the test process dies without cleaning up, as on a panic or timeout.
func dieWithParent(attr *syscall.SysProcAttr, signal syscall.Signal) { attr.Pdeathsig = signal }

package testenv

import "syscall"

// dieWithParent has the kernel kill a child when the test process dies without cleaning up, as on a panic or a timeout.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// Package child starts processes that do not outlive this one, even if it dies
// without cleaning up, as a test does on a panic or a timeout. Only Linux can
// promise that; elsewhere such a death leaves them behind.
package child

import (
	"os/exec"
	"runtime"
)

// Start starts cmd and waits for it in the background. Once done is closed, its
// output has been read and its outcome is in cmd.ProcessState.
func Start(cmd *exec.Cmd) (done <-chan struct{}, err error) {
	dieWithParent(cmd)
	started, reaped := make(chan error), make(chan struct{})
	go func() {
		// To the kernel the parent is the thread that forked, so that thread
		// must live as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(reaped)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // the outcome is in ProcessState
		}
	}()
	return reaped, <-started
}

package testenv

import (
	"os/exec"
	"syscall"
)

// dieWithParent has the kernel kill the child when the test process ends
// without running its clean-ups, as it does on a panic or a timeout.
func dieWithParent(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
}

// dieWithParentPrefix returns the words that do the same for a shell command,
// where util-linux is installed.
func dieWithParentPrefix() string {
	if exec.Command("setpriv", "--pdeathsig", "KILL", "true").Run() != nil {
		return ""
	}
	return "setpriv --pdeathsig KILL"
}

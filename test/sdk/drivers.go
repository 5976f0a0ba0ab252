package sdk

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/holdfast-im/holdfast/test/testenv"
)

// Driver returns the command of a client's driver, without its arguments. The client is "go", or else "js" or "java",
// which must have been built.
func Driver(t testing.TB, client string) *exec.Cmd {
	t.Helper()
	switch client {
	case "go":
		return exec.Command(testenv.Build(t, "./test/sdk/godriver"))
	case "js":
		cmd := exec.Command(testenv.Program(t, "node"), "test/driver.mjs")
		cmd.Dir = filepath.Join(testenv.Root(t), "sdk/js")
		return cmd
	case "java":
		return javaCommand(t, "im.holdfast.driver.Driver")
	default:
		t.Fatalf("there is no client %q; there are go, js and java", client)
		return nil
	}
}

// javaCommand runs one of the Java tests' classes with the built jar.
func javaCommand(t testing.TB, class string) *exec.Cmd {
	cmd := exec.Command(testenv.Program(t, "java"), "-XX:TieredStopAtLevel=1", "-cp", "*:lib/*:test-lib/*:test-classes", class)
	cmd.Dir = filepath.Join(testenv.Root(t), "sdk/java/target")
	return cmd
}

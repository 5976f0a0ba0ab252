package sdk

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/holdfast-im/holdfast/test/testenv"
)

// Driver returns the command of a client's driver, without its arguments. The client is "go", or else "js", "java" or
// "okhttp", which must have been built. The last is the Java client on OkHttp, in a JVM without java.net.http.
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
	case "okhttp":
		return javaCommand(t, "-Dokhttp=true", withoutHTTPClient, "im.holdfast.driver.Driver")
	default:
		t.Fatalf("there is no client %q; there are go, js, java and okhttp", client)
		return nil
	}
}

// withoutHTTPClient is the option that leaves a JVM only the modules that OkHttp and protobuf-java use.
const withoutHTTPClient = "--limit-modules=java.base,java.logging,jdk.crypto.ec,jdk.unsupported"

// javaCommand runs one of the Java tests' classes with the built jar. The arguments are any options, and the class.
func javaCommand(t testing.TB, args ...string) *exec.Cmd {
	cmd := exec.Command(testenv.Program(t, "java"), "-XX:TieredStopAtLevel=1", "-cp", "*:lib/*:test-lib/*:test-classes")
	cmd.Args = append(cmd.Args, args...)
	cmd.Dir = filepath.Join(testenv.Root(t), "sdk/java/target")
	return cmd
}

//go:build sdk

package sdk

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// The project has nothing but the dependency from the docs, which `mvn install` has put in the local repository.
const pom = `<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>com.example</groupId>
  <artifactId>hello</artifactId>
  <version>1</version>
  <dependencies>%s</dependencies>
</project>`

func TestJavaQuickStart(t *testing.T) {
	t.Parallel()
	_, url := rig.Dev(t)
	project := t.TempDir()
	write(t, project, "pom.xml", fmt.Sprintf(pom, firstBlock(t, "java-client.md", "xml")))
	write(t, project, "Hello.java", aimAt(t, url, firstBlock(t, "java-client.md", "java")))

	run(t, project, "mvn", "--batch-mode", "--quiet", "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies")
	jars, err := filepath.Glob(filepath.Join(project, "target/dependency/*"))
	check(t, err)
	if len(jars) != 2 || !strings.HasPrefix(filepath.Base(jars[1]), "protobuf-java-") {
		t.Errorf("the project gets %q, want only the client and protobuf-java", jars)
	}
	if out := run(t, project, "java", "-cp", "target/dependency/*", "Hello.java"); out != "alice: hello\n" {
		t.Errorf("the quick start printed %q", out)
	}
	checkGreeted(t, url)
}

// checkGreeted checks that bob has the quick starts' message.
func checkGreeted(t *testing.T, url string) {
	t.Helper()
	bob := rig.Dial(t, url)
	bob.Must(protocol.CommandType_LOGIN, &protocol.LoginCommand{Token: peer})
	bob.NextOf(peerInbox) // BEGIN
	var got protocol.MessageCommand
	check(t, proto.Unmarshal(bob.NextOf(peerInbox).GetData(), &got))
	if got.GetSenderId() != user || got.GetContent() != "hello" {
		t.Errorf("bob got %v, want hello from alice", &got)
	}
}

// firstBlock returns the first block of code in a language on a page of the docs.
func firstBlock(t *testing.T, page, language string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", page))
	check(t, err)
	_, rest, _ := strings.Cut(string(text), "```"+language+"\n")
	code, _, found := strings.Cut(rest, "```")
	if !found {
		t.Fatalf("%s has no block of %s", page, language)
	}
	return code
}

// aimAt points a quick start at the test's own server.
func aimAt(t *testing.T, url, code string) string {
	t.Helper()
	const usual = "ws://127.0.0.1:8002"
	if !strings.Contains(code, usual) {
		t.Fatalf("the quick start does not connect to %s", usual)
	}
	return strings.ReplaceAll(code, usual, url)
}

func write(t *testing.T, dir, name, content string) {
	t.Helper()
	check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
}

// run returns a program's standard output.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, testenv.Program(t, program), args...)
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = dir, &stderr, time.Second
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", program, err, out, &stderr)
	}
	return string(out)
}

//go:build sdk

package sdk

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// The clone has what is committed, and not the changes in the working tree.
func TestJavaClientInstallsFromAGitURL(t *testing.T) {
	t.Parallel()
	_, url := rig.Dev(t)
	project, repository := t.TempDir(), mavenRepositoryWithoutHoldfast(t)
	write(t, project, "pom.xml", fmt.Sprintf(pom, firstBlock(t, "java-client.md", "xml")))
	write(t, project, "Hello.java", aimAt(t, url, firstBlock(t, "java-client.md", "java")))

	path := filepath.Dir(testenv.Program(t, "mvn")) + string(os.PathListSeparator) + os.Getenv("PATH")
	run(t, project, "env", "PATH="+path, "HOLDFAST_URL=file://"+testenv.Root(t),
		"MAVEN_OPTS="+os.Getenv("MAVEN_OPTS")+" -XX:TieredStopAtLevel=1 -Dmaven.repo.local="+repository,
		"sh", "-ec", firstBlock(t, "java-client.md", "sh")+
			"mvn --batch-mode --quiet org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies")
	if out := run(t, project, "java", "-cp", "target/dependency/*", "Hello.java"); out != "alice: hello\n" {
		t.Errorf("the first example printed %q", out)
	}
	checkGreeted(t, url)
}

// mavenRepositoryWithoutHoldfast makes a local repository that shares the user's downloads, but not the group im.holdfast,
// which other tests use.
func mavenRepositoryWithoutHoldfast(t *testing.T) string {
	t.Helper()
	home, err := os.UserHomeDir()
	check(t, err)
	groups, err := filepath.Glob(filepath.Join(home, ".m2/repository/*"))
	check(t, err)
	repository := t.TempDir()
	for _, group := range groups {
		if name := filepath.Base(group); name != "im" {
			check(t, os.Symlink(group, filepath.Join(repository, name)))
		}
	}
	return repository
}

// androidMain stands in for an activity. It ends without System.exit, so no thread may keep the JVM alive.
const androidMain = `import java.io.File;
import java.util.concurrent.CompletableFuture;

class Main {
  public static void main(String[] args) {
    CompletableFuture<String> shown = new CompletableFuture<>();
    Chat chat = new Chat(args[0], "alice", new File("outbox"), Runnable::run, m -> shown.complete(m.content()), all -> {});
    chat.send("bob", "hello").join();
    System.out.println(shown.join());
    chat.close();
  }
}`

func TestAndroidExampleRunsWithoutJavaNetHTTP(t *testing.T) {
	t.Parallel()
	_, url := rig.Dev(t)
	dir := t.TempDir()
	write(t, dir, "Chat.java", firstBlock(t, "android.md", "java"))
	write(t, dir, "Main.java", androidMain)
	classPath := fmt.Sprintf("%[1]s/*:%[1]s/lib/*:%[1]s/test-lib/*:.", filepath.Join(testenv.Root(t), "sdk/java/target"))

	java, err := filepath.EvalSymlinks(testenv.Program(t, "java"))
	check(t, err)
	run(t, dir, "env", filepath.Join(filepath.Dir(java), "javac"), withoutHTTPClient, "-cp", classPath, "Chat.java", "Main.java")
	if out := run(t, dir, "java", withoutHTTPClient, "-cp", classPath, "Main", url); out != "hello\n" {
		t.Errorf("the example printed %q", out)
	}
	checkGreeted(t, url)
}

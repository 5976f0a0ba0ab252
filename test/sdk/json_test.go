//go:build sdk

package sdk

import (
	"crypto/sha256"
	"encoding/base64"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/holdfast-im/holdfast/test/rig"
	"github.com/holdfast-im/holdfast/test/testenv"
)

// inConsole runs code on a page in Chromium, and prints its console until its input ends.
const inConsole = `
import { startBrowser } from "./test/system/rig.ts";
const [url, code, ...args] = process.argv.slice(1);
const browser = await startBrowser(args);
const page = await browser.newPage();
page.on("console", (message) => console.log(message.text()));
await page.goto(url);
await page.evaluate(code + "; undefined");
process.stdin.on("end", () => browser.close()).resume();`

// TestProtocolPageChats runs the two programs that open the page against each other.
func TestProtocolPageChats(t *testing.T) {
	for _, scheme := range []string{"ws", "wss"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			certificate, page := testenv.NewCertificate(), testenv.FreeAddr(t)
			flags := []string{"--api-listen", page}
			if chainFile, keyFile := certificate.Write(t, t.TempDir()); scheme == "wss" {
				flags = append(flags, "--tls-cert-file", chainFile, "--tls-key-file", keyFile)
			}
			_, url := rig.Dev(t, flags...)

			pin := sha256.Sum256(certificate.Leaf.RawSubjectPublicKeyInfo)
			cmd := exec.Command(testenv.Program(t, "node"), "--import", "tsx", "--input-type=module", "--eval", inConsole, "--", "http://"+page,
				aimAt(t, url, firstBlock(t, "protocol.md", "js")), "--ignore-certificate-errors-spki-list="+base64.StdEncoding.EncodeToString(pin[:]))
			cmd.Dir = filepath.Join(testenv.Root(t), "sdk/js")
			stdin, err := cmd.StdinPipe()
			check(t, err)
			browser := testenv.StartCmd(t, cmd)
			defer func() { stdin.Close(); browser.Wait() }()

			websockets, err := filepath.EvalSymlinks(testenv.Program(t, "websockets")) // The Python that has the library is beside it.
			check(t, err)
			cmd = exec.Command(filepath.Join(filepath.Dir(websockets), "python3"), "-u", "-c", aimAt(t, url, firstBlock(t, "protocol.md", "python")))
			cmd.Env = append(os.Environ(), "SSL_CERT_FILE="+testenv.AuthorityFile(t), "no_proxy=*")
			python := testenv.StartCmd(t, cmd)

			python.AwaitLog("alice: hello from a browser")
			browser.AwaitLog("bob: hello from Python")
		})
	}
}

package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// compile builds an empty program named app.
func compile(t *testing.T, flags ...string) string {
	t.Helper()
	source := writeFile(t, "app.go", "package main\nfunc main() {}\n")
	cmd := exec.Command("go", slices.Concat([]string{"build", "-o", "app"}, flags, []string{source})...)
	cmd.Dir = filepath.Dir(source)
	cmd.Env = append(os.Environ(), "GOOS=linux", "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return filepath.Join(cmd.Dir, "app")
}

func regularFiles(t *testing.T, image v1.Image) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	content := mutate.Extract(image)
	defer content.Close()
	for r := tar.NewReader(content); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		check(t, err)
		if header.Typeflag == tar.TypeReg {
			files[header.Name], err = io.ReadAll(r)
			check(t, err)
		}
	}
}

func TestTarballAndPushGiveTheSameImage(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", filepath.Dir(writeFile(t, "config.json", "{}"))) // not the developer's credentials
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tag, err := name.NewTag(server.Listener.Addr().String() + "/team/app:1")
	check(t, err)
	binary, archive := compile(t), filepath.Join(t.TempDir(), "app.tar")

	check(t, run([]string{"-o", archive, binary, tag.String()}, io.Discard))
	check(t, run([]string{"-push", binary, tag.String()}, io.Discard))

	saved, err := tarball.ImageFromPath(archive, &tag)
	check(t, err)
	pushed, err := remote.Image(tag)
	check(t, err)
	check(t, validate.Image(pushed))
	savedID, err := saved.ConfigName()
	check(t, err)
	pushedID, err := pushed.ConfigName()
	check(t, err)
	if savedID != pushedID {
		t.Errorf("two builds of one binary gave the images %s and %s", savedID, pushedID)
	}

	config, err := pushed.ConfigFile()
	check(t, err)
	if config.Architecture != runtime.GOARCH || config.Config.User != "65532:65532" || !slices.Equal(config.Config.Entrypoint, []string{"/app"}) {
		t.Errorf("the configuration is %+v, want /app as 65532 on this architecture", config)
	}
	files := regularFiles(t, pushed)
	want, err := os.ReadFile(binary)
	check(t, err)
	if len(files) != 2 || !bytes.Equal(files["app"], want) {
		t.Errorf("the image has %d files, want only the binary and the certificates", len(files))
	}
	if n := bytes.Count(files["etc/ssl/certs/ca-certificates.crt"], []byte("BEGIN CERTIFICATE")); n < 50 {
		t.Errorf("the image has %d root certificates", n)
	}
}

func TestExtraCertificatesComeWithoutTheirKey(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	extra := encodeCertificate(server.Certificate().Raw)
	key := "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n"

	certs, err := certificates(writeFile(t, "ca.pem", key+string(extra)))
	check(t, err)
	if !bytes.HasSuffix(certs, extra) || bytes.Contains(certs, []byte("PRIVATE KEY")) {
		t.Error("want the extra certificate in the bundle, and not the key")
	}
}

func TestBadInput(t *testing.T) {
	text := writeFile(t, "notes", "hello")
	for _, tc := range []struct {
		name string
		args []string
		want string
	}{
		{"no name", []string{text}, "usage"},
		{"bad name", []string{text, "Not A Name"}, `image name "Not A Name"`},
		{"not a program", []string{text, "app:1"}, "not a Go program"},
		{"dynamically linked", []string{compile(t, "-buildmode=pie"), "app:1"}, "linked dynamically"},
		{"no certificate", []string{"-ca-file", text, text, "app:1"}, "holds no PEM certificate"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			archive := filepath.Join(t.TempDir(), "app.tar")
			err := run(append([]string{"-o", archive}, tc.args...), io.Discard)
			if err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %v, want an error with %q", err, tc.want)
			}
		})
	}
}

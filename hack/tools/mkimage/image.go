package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"debug/buildinfo"
	"debug/elf"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	user      = "65532:65532"                       // numeric, so that the kubelet can verify runAsNonRoot
	certsPath = "etc/ssl/certs/ca-certificates.crt" // where crypto/x509 looks first
)

// pack builds the image. The certificates are a layer of their own, which all images share.
func pack(binaryPath string, certs []byte) (v1.Image, error) {
	binary, err := os.ReadFile(binaryPath)
	if err != nil {
		return nil, err
	}
	arch, err := architecture(binary)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; build it with GOOS=linux CGO_ENABLED=0 go build", binaryPath, err)
	}
	program := filepath.Base(binaryPath)
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: arch,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{User: user, Entrypoint: []string{"/" + program}},
	})
	if err != nil {
		return nil, err
	}
	certsLayer, err := layer(certsPath, 0o644, certs)
	if err != nil {
		return nil, err
	}
	programLayer, err := layer(program, 0o755, binary)
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, certsLayer, programLayer)
}

// architecture returns a binary's GOARCH, or why it could not run alone in an image.
func architecture(binary []byte) (string, error) {
	info, err := buildinfo.Read(bytes.NewReader(binary))
	if err != nil {
		return "", fmt.Errorf("not a Go program: %w", err)
	}
	settings := map[string]string{}
	for _, s := range info.Settings {
		settings[s.Key] = s.Value
	}
	if settings["GOOS"] != "linux" {
		return "", fmt.Errorf("built for %s", settings["GOOS"])
	}
	file, err := elf.NewFile(bytes.NewReader(binary))
	if err != nil {
		return "", err
	}
	if file.Section(".interp") != nil {
		return "", errors.New("linked dynamically, and the image has no libraries")
	}
	return settings["GOARCH"], nil
}

// layer holds one file and the directories above it, owned by root and without times.
func layer(name string, mode int64, content []byte) (v1.Layer, error) {
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for i, c := range name {
		if c == '/' {
			if err := w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name[:i+1], Mode: 0o755}); err != nil {
				return nil, err
			}
		}
	}
	if err := w.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: int64(len(content))}); err != nil {
		return nil, err
	}
	if _, err := w.Write(content); err != nil {
		return nil, err
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(buf.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithCompressedCaching)
}

// certificates returns Mozilla's roots, as pinned in go.mod, and those in extraFile. The build machine's own store is
// not used: it would make the image differ between machines, and could carry a private root into it unnoticed.
func certificates(extraFile string) ([]byte, error) {
	var certs []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil { // PEM cannot say "distrusted after a date"
			certs = append(certs, encodeCertificate(root.Certificate)...)
		}
	}
	if extraFile == "" {
		return certs, nil
	}
	extra, err := os.ReadFile(extraFile)
	if err != nil {
		return nil, err
	}
	public := len(certs)
	// Block by block, so that a private key in the same file stays out of the image.
	for block, rest := pem.Decode(extra); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return nil, fmt.Errorf("%s: %w", extraFile, err)
		}
		certs = append(certs, encodeCertificate(block.Bytes)...)
	}
	if len(certs) == public {
		return nil, fmt.Errorf("%s holds no PEM certificate", extraFile)
	}
	return certs, nil
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

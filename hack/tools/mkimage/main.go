// Mkimage packs a static Linux binary into a container image, without Docker and without a base image. The image holds
// the binary, which is its entrypoint, and CA certificates, and runs as user 65532. The same input gives the same
// digest.
//
// Usage:
//
//	mkimage [-o TARBALL] [-push] [-ca-file PEM] BINARY NAME:TAG...
//
// The tarball is what `docker load`, `kind load image-archive` and `ctr images import` read. A push uses the
// credentials that `docker login` has stored.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "mkimage:", err)
		os.Exit(1)
	}
}

func run(args []string, stdout io.Writer) error {
	flags := flag.NewFlagSet("mkimage", flag.ExitOnError)
	output := flags.String("o", "", "write the image to this `tarball`")
	push := flags.Bool("push", false, "push the image to the registry in its name")
	caFile := flags.String("ca-file", "", "trust the certificates in this PEM `file` as well as the public roots")
	_ = flags.Parse(args) // exits on an error
	if flags.NArg() < 2 || (*output == "" && !*push) {
		return errors.New("usage: mkimage [-o TARBALL] [-push] [-ca-file PEM] BINARY NAME:TAG..., with -o or -push")
	}

	var tags []name.Tag
	for _, arg := range flags.Args()[1:] {
		tag, err := name.NewTag(arg)
		if err != nil {
			return fmt.Errorf("image name %q: %w", arg, err)
		}
		tags = append(tags, tag)
	}
	certs, err := certificates(*caFile)
	if err != nil {
		return err
	}
	image, err := pack(flags.Arg(0), certs)
	if err != nil {
		return err
	}
	digest, err := image.Digest()
	if err != nil {
		return err
	}

	if *output != "" {
		images := map[name.Tag]v1.Image{}
		for _, tag := range tags {
			images[tag] = image
		}
		if err := tarball.MultiWriteToFile(*output, images); err != nil {
			return fmt.Errorf("write %s: %w", *output, err)
		}
	}
	for _, tag := range tags {
		if *push {
			if err := remote.Write(tag, image, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
				return fmt.Errorf("push %s: %w", tag, err)
			}
		}
		fmt.Fprintf(stdout, "%s@%s\n", tag, digest)
	}
	return nil
}

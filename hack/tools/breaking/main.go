// Breaking lists the changes to Holdfast's Go API and to its CRD that could break a program or a manifest written for a
// release, and fails if there are any.
//
// Usage:
//
//	breaking RELEASE-DIR TODAY-DIR
//
// A change that a person has found harmless is listed in reviewed.txt.
package main

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

//go:embed reviewed.txt
var reviewed string

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "breaking:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 2 {
		return errors.New("usage: breaking RELEASE-DIR TODAY-DIR")
	}
	inGo, err := goBreaks(args[0], args[1])
	if err != nil {
		return err
	}
	inCRD, err := crdBreaks(args[0], args[1])
	if err != nil {
		return err
	}
	harmless := strings.Split(reviewed, "\n")
	breaks := slices.DeleteFunc(slices.Concat(inGo, inCRD), func(change string) bool { return slices.Contains(harmless, change) })
	if len(breaks) > 0 {
		return fmt.Errorf("undo these changes, or list those that break nobody in hack/tools/breaking/reviewed.txt:\n%s", strings.Join(breaks, "\n"))
	}
	return nil
}

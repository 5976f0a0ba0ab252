package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

var (
	// private matches the import paths of packages that are not for other programs.
	private = regexp.MustCompile(`/(internal|test)(/|$)`)

	// newRPC matches a method added to an interface that is generated for a service. gRPC and Connect grow these with
	// every new RPC, and tell those who implement one to embed it or its Unimplemented type.
	newRPC = regexp.MustCompile(`^\./api/(backend|backend/backendconnect|state)\.\w+(Client|Server|Handler)\.\w+: added$`)
)

// goBreaks returns what apidiff finds incompatible between the modules in two directories.
func goBreaks(releaseDir, todayDir string) (breaks []string, err error) {
	release, err := loadPublicPackages(releaseDir)
	if err != nil {
		return nil, err
	}
	today, err := loadPublicPackages(todayDir)
	if err != nil {
		return nil, err
	}
	for _, change := range apidiff.ModuleChanges(release, today).Changes {
		if !change.Compatible && !newRPC.MatchString(change.Message) {
			breaks = append(breaks, "Go: "+change.Message)
		}
	}
	slices.Sort(breaks)
	return slices.Compact(breaks), nil
}

func loadPublicPackages(dir string) (*apidiff.Module, error) {
	// Names first, since loading types compiles a package.
	all, err := packages.Load(&packages.Config{Dir: dir, Mode: packages.NeedName}, "./...")
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, p := range all {
		if p.Name != "main" && !private.MatchString(p.PkgPath) {
			paths = append(paths, p.PkgPath)
		}
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s has no public Go package", dir)
	}
	public, err := packages.Load(&packages.Config{Dir: dir, Mode: packages.NeedName | packages.NeedTypes | packages.NeedModule}, paths...)
	if err != nil {
		return nil, err
	}
	module := &apidiff.Module{Path: public[0].Module.Path}
	for _, p := range public {
		for _, problem := range p.Errors {
			err = errors.Join(err, problem)
		}
		module.Packages = append(module.Packages, p.Types)
	}
	return module, err
}

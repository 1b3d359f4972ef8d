package main

import (
	"errors"
	"os"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

// The tag is the Makefile's, so that what lint has compiled serves here.
const tags = "-tags=grpcnotrace"

var (
	// programs are the folders whose packages are neither the product nor for others to import.
	programs = []string{"bench", "examples", "test"}
	// machinery is at the top to show the architecture. Its functions take internal types, so no other module can call them.
	machinery = []string{"actors", "cluster"}
)

// A source is the product's packages, as they are on Linux with cgo, where they have the most.
type source struct {
	dir      string
	module   string
	packages []*packages.Package
}

func loadSource(dir string) (source, error) {
	s := source{dir: dir}
	all, err := s.load(packages.NeedModule|packages.NeedSyntax|packages.NeedTypesInfo, "./...")
	for _, p := range all {
		s.module = p.Module.Path
		if !slices.Contains(programs, s.folders(p.PkgPath)[0]) {
			s.packages = append(s.packages, p)
		}
	}
	slices.SortFunc(s.packages, func(a, b *packages.Package) int { return strings.Compare(a.PkgPath, b.PkgPath) })
	return s, err
}

func (s source) load(mode packages.LoadMode, patterns ...string) ([]*packages.Package, error) {
	all, err := packages.Load(&packages.Config{
		Dir: s.dir, Mode: mode | packages.NeedName | packages.NeedTypes, BuildFlags: []string{tags}, Env: append(os.Environ(), "GOOS=linux", "CGO_ENABLED=1"),
	}, patterns...)
	for _, p := range all {
		for _, problem := range p.Errors {
			err = errors.Join(err, problem)
		}
	}
	if err != nil {
		return nil, err
	}
	return all, nil
}

func (s source) owns(path string) bool { return strings.HasPrefix(path+"/", s.module+"/") }

// folders returns those that lead from the top of the module to one of its packages.
func (s source) folders(path string) []string {
	return strings.Split(strings.TrimPrefix(strings.TrimPrefix(path, s.module), "/"), "/")
}

// hides reports whether a package is the module's, and not for users.
func (s source) hides(path string) bool {
	folders := s.folders(path)
	return s.owns(path) && (slices.Contains(folders, "internal") || slices.Contains(machinery, folders[0]))
}

func (s source) isPublic(p *packages.Package) bool { return p.Name != "main" && !s.hides(p.PkgPath) }

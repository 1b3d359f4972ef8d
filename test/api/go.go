package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/txtar"
)

// goRecord is made of Go's source, since apidiff's own files are binary, and tied to a toolchain.
func goRecord(code source) record {
	return record{"api/go.txt", code.describeGo, code.goBreaks}
}

func (s source) describeGo() ([]byte, error) {
	archive := txtar.Archive{Comment: []byte("The public Go packages' declarations, for apidiff. `make api` writes it.\n\n")}
	for _, p := range s.packages {
		if s.isPublic(p) {
			archive.Files = append(archive.Files, txtar.File{Name: p.PkgPath, Data: writeStub(p.Types, s.hides)})
		}
	}
	return txtar.Format(&archive), nil
}

func (s source) goBreaks(recorded, present []byte) (breaks []string, _ error) {
	before, err := s.readStubs(recorded)
	if err != nil {
		return nil, err
	}
	after, err := s.readStubs(present)
	if err != nil {
		return nil, err
	}
	for _, change := range apidiff.ModuleChanges(before, after).Changes {
		if !change.Compatible {
			breaks = append(breaks, strings.ReplaceAll(change.Message, s.module+"/", ""))
		}
	}
	return breaks, nil
}

// stubs imports packages from an archive, and those of other modules as they are today.
type stubs struct {
	places  *token.FileSet
	files   map[string]*ast.File
	checked map[string]*types.Package
}

func (s source) readStubs(archive []byte) (*apidiff.Module, error) {
	all := stubs{token.NewFileSet(), map[string]*ast.File{}, map[string]*types.Package{}}
	var foreign []string
	for _, file := range txtar.Parse(archive).Files {
		parsed, err := parser.ParseFile(all.places, file.Name, file.Data, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		all.files[file.Name] = parsed
		for _, declaration := range parsed.Decls {
			if function, ok := declaration.(*ast.FuncDecl); ok {
				function.Body = &ast.BlockStmt{} // A generic one must have a body.
			}
		}
		for _, spec := range parsed.Imports {
			if path := strings.Trim(spec.Path.Value, `"`); !s.owns(path) {
				foreign = append(foreign, path)
			}
		}
	}
	if len(foreign) > 0 {
		loaded, err := s.load(0, foreign...)
		if err != nil {
			return nil, err
		}
		for _, p := range loaded {
			all.checked[p.PkgPath] = p.Types
		}
	}
	module := &apidiff.Module{Path: s.module}
	for _, path := range slices.Sorted(maps.Keys(all.files)) {
		p, err := all.Import(path)
		if err != nil {
			return nil, err
		}
		module.Packages = append(module.Packages, p)
	}
	return module, nil
}

func (s stubs) Import(path string) (p *types.Package, err error) {
	if p = s.checked[path]; p != nil {
		return p, nil
	} else if s.files[path] == nil {
		return nil, fmt.Errorf("the record lacks %s", path)
	}
	s.checked[path], err = (&types.Config{Importer: s, IgnoreFuncBodies: true}).Check(path, s.places, []*ast.File{s.files[path]}, nil)
	return s.checked[path], err
}

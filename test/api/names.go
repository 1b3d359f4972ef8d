package main

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/types"
	"os"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/go/types/typeutil"
)

// namesRecord has one fact on each line, so a line that is gone is a break.
func namesRecord(code source) record {
	return record{"api/names.txt", code.describeNames, goneLines}
}

func goneLines(recorded, present []byte) (breaks []string, _ error) {
	kept := lines(present)
	for _, line := range lines(recorded) {
		if !strings.HasPrefix(line, "#") && !slices.Contains(kept, line) {
			breaks = append(breaks, "gone or changed: "+line)
		}
	}
	return breaks, nil
}

func (s source) describeNames() ([]byte, error) {
	text := "# Commands, flags, variables, routes, metrics, and the fields of JSON and of files. `make api` writes it.\n"
	for _, kind := range []struct {
		name string
		list func() ([]string, error)
	}{{"command", commands}, {"variable", s.variables}, {"route", s.routes}, {"metric", metrics}, {"json", s.jsonFields}, {"file", s.fileFields}} {
		facts, err := kind.list()
		if err != nil {
			return nil, err
		} else if len(facts) == 0 {
			return nil, fmt.Errorf("no %s was found: teach test/api/names.go where they are now", kind.name)
		}
		slices.Sort(facts)
		text += "\n"
		for _, fact := range slices.Compact(facts) {
			text += kind.name + " " + fact + "\n"
		}
	}
	return []byte(text), nil
}

// commands asks the programs themselves: see cmd/internal/cli/listflags.go.
func commands() (facts []string, _ error) {
	for _, program := range []string{"head", "node", "muster"} {
		out, err := output("go", "run", tags+",listflags", "./cmd/"+program)
		if err != nil {
			return nil, err
		}
		facts = append(facts, lines(out)...)
	}
	return facts, nil
}

var (
	variableTable = regexp.MustCompile(`(?m)^\| Variable \|.*\n(\|.*\n)+`)
	metricRow     = regexp.MustCompile("^\\| `(muster_\\w+)` \\| (\\w+) \\| (.*?) \\|")
	quotedName    = regexp.MustCompile("`(\\w+)`")
	firstCell     = regexp.MustCompile(`(?m)^\|[^|]*`)
)

// variables are those that a table of the manual lists, and that the source names. Muster's processes have others among themselves.
func (s source) variables() (facts []string, _ error) {
	named := map[string]bool{}
	s.walk(func(p *packages.Package, _ ast.Decl, node ast.Node) {
		if literal, ok := node.(*ast.BasicLit); ok {
			name, _, _ := strings.Cut(stringValue(p, literal), "=")
			named[name] = true
		}
	})
	for _, page := range []string{"docs/reference/README.md", "docs/jobs.md", "docs/from-torchrun.md"} {
		text, err := os.ReadFile(page)
		if err != nil {
			return nil, err
		}
		listed := strings.Join(firstCell.FindAllString(variableTable.FindString(string(text)), -1), "")
		for _, match := range quotedName.FindAllStringSubmatch(listed, -1) {
			if named[match[1]] {
				facts = append(facts, match[1])
			}
		}
	}
	return facts, nil
}

// metrics reads the manual's tables, which a test of the metrics holds to the code.
func metrics() (facts []string, _ error) {
	text, err := os.ReadFile("docs/metrics.md")
	for _, line := range lines(text) {
		if row := metricRow.FindStringSubmatch(line); row != nil {
			facts = append(facts, row[1]+" "+row[2])
			for _, label := range quotedName.FindAllStringSubmatch(row[3], -1) {
				facts = append(facts, row[1]+" label "+label[1])
			}
		}
	}
	return facts, err
}

// routes leaves out what the dashboard's page asks, since it comes with its head.
func (s source) routes() (facts []string, _ error) {
	s.walk(func(p *packages.Package, _ ast.Decl, node ast.Node) {
		if call, ok := node.(*ast.CallExpr); ok {
			if f := typeutil.StaticCallee(p.TypesInfo, call); f != nil && strings.HasPrefix(f.FullName(), "(*net/http.ServeMux).Handle") && f.Name() != "Handler" {
				facts = append(facts, stringValue(p, call.Args[0]))
			}
		}
	})
	return slices.DeleteFunc(facts, func(route string) bool { return strings.Contains(route, " /api/") }), nil
}

// jsonFields are those of the public types, of the commands, and of what `muster doctor` and `muster probe` print.
func (s source) jsonFields() (facts []string, _ error) {
	s.walk(func(p *packages.Package, _ ast.Decl, node ast.Node) {
		spec, ok := node.(*ast.TypeSpec)
		if !ok {
			return
		}
		owner := path.Base(p.PkgPath)
		if spec.Name.IsExported() && (s.isPublic(p) || owner == "diagnose") {
			owner += "." + spec.Name.Name
		} else if s.folders(p.PkgPath)[0] != "cmd" {
			return
		}
		for _, field := range jsonObject(p.TypesInfo.TypeOf(spec.Type)) {
			facts = append(facts, owner+" "+field)
		}
	})
	return facts, nil
}

// jsonObject returns nothing unless the type is a struct that has a tag for JSON.
func jsonObject(t types.Type) (fields []string) {
	object, ok := t.Underlying().(*types.Struct)
	tagged := false
	for i := 0; ok && i < object.NumFields(); i++ {
		field := object.Field(i)
		tag, has := reflect.StructTag(object.Tag(i)).Lookup("json")
		switch {
		case tag == "-":
		case field.Embedded() && !has:
			fields = append(fields, jsonObject(field.Type())...)
			has = len(fields) > 0
		case field.Exported() && (tag == "" || tag[0] == ','):
			fields = append(fields, field.Name()+tag+" "+jsonKind(field.Type()))
		case field.Exported():
			fields = append(fields, tag+" "+jsonKind(field.Type()))
		}
		tagged = tagged || has
	}
	if !tagged {
		return nil
	}
	return fields
}

func jsonKind(t types.Type) string {
	if named, ok := types.Unalias(t).(*types.Named); ok && named.Obj().Exported() {
		return named.Obj().Name()
	}
	switch t := t.Underlying().(type) {
	case *types.Pointer:
		return "*" + jsonKind(t.Elem())
	case *types.Map:
		return "map of " + jsonKind(t.Elem())
	case interface{ Elem() types.Type }:
		return "list of " + jsonKind(t.Elem())
	case *types.Basic:
		return t.Name()
	}
	return "object"
}

// fileFields are the keys of each yamlfile.Fields, under the exported type that its function returns, if there is one.
func (s source) fileFields() (facts []string, _ error) {
	s.walk(func(p *packages.Package, around ast.Decl, node ast.Node) {
		literal, ok := node.(*ast.CompositeLit)
		if !ok || path.Base(p.TypesInfo.TypeOf(literal).String()) != "yamlfile.Fields" {
			return
		}
		owner := p.Name
		if function, ok := around.(*ast.FuncDecl); ok && function.Type.Results != nil {
			if name := strings.TrimLeft(types.ExprString(function.Type.Results.List[0].Type), "[]*"); ast.IsExported(name) && p.Types.Scope().Lookup(name) != nil {
				owner += "." + name
			}
		}
		for _, element := range literal.Elts {
			facts = append(facts, owner+" "+stringValue(p, element.(*ast.KeyValueExpr).Key))
		}
	})
	return facts, nil
}

// walk visits all syntax, with the declaration that it is in.
func (s source) walk(visit func(*packages.Package, ast.Decl, ast.Node)) {
	for _, p := range s.packages {
		for _, file := range p.Syntax {
			for _, declaration := range file.Decls {
				for node := range ast.Preorder(declaration) {
					visit(p, declaration, node)
				}
			}
		}
	}
}

// stringValue returns the text of a constant, or else its source.
func stringValue(p *packages.Package, e ast.Expr) string {
	if value := p.TypesInfo.Types[e].Value; value != nil && value.Kind() == constant.String {
		return constant.StringVal(value)
	}
	return types.ExprString(e)
}

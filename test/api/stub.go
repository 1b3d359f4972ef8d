package main

import (
	"fmt"
	"go/constant"
	"go/types"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// A stub is a package with only what users can see: its exported declarations, and the types that those reach.
// A type of an internal package becomes an unexported one, so that apidiff follows it too, and lets it be renamed.
type stub struct {
	pkg     *types.Package
	hidden  func(path string) bool
	imports map[string]string // paths, by name
	seen    map[types.Object]bool
	waiting []types.Object
	// seals are the unexported methods of the package's interfaces.
	seals map[string]bool
}

var hiddenName = regexp.MustCompile(`\b(internal_\w+)\.`)

func writeStub(pkg *types.Package, hidden func(path string) bool) []byte {
	s := &stub{pkg: pkg, hidden: hidden, imports: map[string]string{}, seen: map[types.Object]bool{}, seals: map[string]bool{}}
	for _, name := range pkg.Scope().Names() {
		object := pkg.Scope().Lookup(name)
		if !object.Exported() {
			continue
		}
		s.want(object)
		if methods, ok := object.Type().Underlying().(*types.Interface); ok {
			for method := range methods.Methods() {
				s.seals[method.Name()] = !method.Exported()
			}
		}
	}
	var body strings.Builder
	for i := 0; i < len(s.waiting); i++ { // It grows.
		body.WriteString(s.declare(s.waiting[i]))
	}
	text := "package " + pkg.Name() + "\n"
	for _, name := range slices.Sorted(maps.Keys(s.imports)) {
		if imported := s.imports[name]; name == path.Base(imported) {
			text += fmt.Sprintf("import %q\n", imported)
		} else {
			text += fmt.Sprintf("import %s %q\n", name, imported)
		}
	}
	return []byte(text + body.String() + "\n")
}

func (s *stub) want(object types.Object) {
	if p := object.Pkg(); !s.seen[object] && p != nil && (p == s.pkg || s.hidden(p.Path())) {
		s.seen[object], s.waiting = true, append(s.waiting, object)
	}
}

func (s *stub) qualify(p *types.Package) string {
	if p == s.pkg {
		return ""
	} else if s.hidden(p.Path()) {
		return "internal_" + p.Name()
	}
	name := p.Name()
	for s.imports[name] != "" && s.imports[name] != p.Path() {
		name += "_"
	}
	s.imports[name] = p.Path()
	return name
}

// spell returns a type as the stub names it, and has the stub declare what that needs.
func (s *stub) spell(t types.Type) string {
	mentions(t, s.want)
	return hiddenName.ReplaceAllString(types.TypeString(t, s.qualify), "${1}_")
}

func (s *stub) signature(function types.Object) string {
	return function.Name() + strings.TrimPrefix(s.spell(function.Type()), "func")
}

func (s *stub) declare(object types.Object) string {
	switch object := object.(type) {
	case *types.Const:
		return s.constant(object)
	case *types.Var:
		return fmt.Sprintf("var %s %s\n", object.Name(), s.spell(object.Type()))
	case *types.Func:
		return "func " + s.signature(object) + "\n"
	}
	if alias, ok := object.Type().(*types.Alias); ok {
		return fmt.Sprintf("type %s = %s\n", s.spell(alias), s.spell(alias.Rhs()))
	}
	named := object.Type().(*types.Named)
	text := fmt.Sprintf("type %s %s\n", s.spell(named), s.shape(named))
	for _, method := range slices.SortedFunc(named.Methods(), func(a, b *types.Func) int { return strings.Compare(a.Name(), b.Name()) }) {
		if method.Exported() {
			text += fmt.Sprintf("func (%s) %s\n", s.spell(method.Signature().Recv().Type()), s.signature(method))
		} else if s.seals[method.Name()] {
			text += fmt.Sprintf("func (%s) %s()\n", s.spell(method.Signature().Recv().Type()), method.Name())
		}
	}
	return text
}

func (s *stub) constant(c *types.Const) string {
	kind, value := "", c.Val().ExactString()
	if basic, ok := c.Type().(*types.Basic); !ok || basic.Info()&types.IsUntyped == 0 {
		kind = " " + s.spell(c.Type())
	}
	if c.Val().Kind() == constant.Float {
		value = "1.0 * " + value // Or 1/4 would be 0.
	}
	return fmt.Sprintf("const %s%s = %s\n", c.Name(), kind, value)
}

// shape spells a defined type's contents, less what is private.
func (s *stub) shape(named *types.Named) string {
	var members []string
	switch t := named.Underlying().(type) {
	case *types.Struct:
		for field := range t.Fields() {
			switch {
			case field.Embedded() && (field.Exported() || promotes(field.Type())):
				members = append(members, s.spell(field.Type()))
			case field.Exported():
				members = append(members, field.Name()+" "+s.spell(field.Type()))
			}
		}
		if !types.Comparable(named) && s.isValue(named, t) {
			members = append(members, "_ [0]func()")
		}
		return block("struct", members)
	case *types.Interface:
		if !t.IsMethodSet() {
			break
		}
		for method := range t.Methods() {
			if method.Exported() {
				members = append(members, s.signature(method))
			} else {
				members = append(members, method.Name()+"()")
			}
		}
		return block("interface", members)
	}
	return s.spell(named.Underlying())
}

// isValue reports whether users may hold a struct itself, and so compare it. A handle that they only point to, or the target of options, is free to gain any field.
func (s *stub) isValue(named *types.Named, fields *types.Struct) bool {
	if named.Obj().Pkg() == s.pkg && !named.Obj().Exported() {
		return false
	}
	all, own := types.NewMethodSet(types.NewPointer(named)), types.NewMethodSet(named)
	return all.Len() == own.Len() || slices.ContainsFunc(slices.Collect(fields.Fields()), (*types.Var).Exported)
}

func block(keyword string, members []string) string {
	if len(members) == 0 {
		return keyword + "{}"
	}
	return keyword + " {\n\t" + strings.Join(members, "\n\t") + "\n}"
}

// promotes reports whether a type that is embedded brings exported fields or methods.
func promotes(t types.Type) bool {
	if pointer, ok := t.(*types.Pointer); ok {
		t = pointer.Elem()
	}
	for _, receiver := range []types.Type{t, types.NewPointer(t)} {
		for method := range types.NewMethodSet(receiver).Methods() {
			if method.Obj().Exported() {
				return true
			}
		}
	}
	fields, ok := t.Underlying().(*types.Struct)
	return ok && slices.ContainsFunc(slices.Collect(fields.Fields()), func(f *types.Var) bool { return f.Exported() || f.Embedded() })
}

// mentions calls found with each name that the spelling of a type has.
func mentions(t types.Type, found func(types.Object)) {
	var parts []types.Type
	if generic, ok := t.(interface{ TypeParams() *types.TypeParamList }); ok {
		for parameter := range generic.TypeParams().TypeParams() {
			if instance, ok := t.(interface{ TypeArgs() *types.TypeList }); !ok || instance.TypeArgs().Len() == 0 {
				parts = append(parts, parameter.Constraint())
			}
		}
	}
	switch t := t.(type) {
	case *types.Named:
		found(t.Obj())
		parts = slices.AppendSeq(parts, t.TypeArgs().Types())
	case *types.Alias:
		found(t.Origin().Obj())
		parts = slices.AppendSeq(parts, t.TypeArgs().Types())
	case *types.Map:
		parts = append(parts, t.Key(), t.Elem())
	case interface{ Elem() types.Type }:
		parts = append(parts, t.Elem())
	case *types.Signature:
		parts = append(parts, t.Params(), t.Results())
	case *types.Tuple:
		for variable := range t.Variables() {
			parts = append(parts, variable.Type())
		}
	case *types.Struct:
		for field := range t.Fields() {
			parts = append(parts, field.Type())
		}
	case *types.Interface:
		parts = slices.AppendSeq(parts, t.EmbeddedTypes())
		for method := range t.ExplicitMethods() {
			parts = append(parts, method.Type())
		}
	case *types.Union:
		for term := range t.Terms() {
			parts = append(parts, term.Type())
		}
	}
	for _, part := range parts {
		mentions(part, found)
	}
}

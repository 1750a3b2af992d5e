package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// addGoNames also checks that every exported name has a doc comment.
func addGoNames(t *testing.T, s surface) {
	for _, directory := range []string{".", "api", "handlers", "producerpool", "routecache"} {
		paths, err := filepath.Glob(filepath.Join("../..", directory, "*.go"))
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
			if err != nil {
				t.Fatal(err)
			}
			names := goNames{t, s, file.Name.Name}
			for _, declaration := range file.Decls {
				switch d := declaration.(type) {
				case *ast.FuncDecl:
					names.addFunc(d)
				case *ast.GenDecl:
					names.addGroup(d)
				}
			}
		}
	}
}

type goNames struct {
	t       *testing.T
	surface surface
	pkg     string
}

func (g goNames) add(name, what string, docs ...*ast.CommentGroup) {
	g.surface.add("go %s.%s %s", g.pkg, name, what)
	if len(docs) > 0 && !slices.ContainsFunc(docs, func(doc *ast.CommentGroup) bool { return doc != nil }) {
		g.t.Errorf("%s.%s has no doc comment", g.pkg, name)
	}
}

func (g goNames) addFunc(d *ast.FuncDecl) {
	switch {
	case !d.Name.IsExported():
	case d.Recv == nil:
		g.add(d.Name.Name, typeText(d.Type), d.Doc)
	default:
		receiver := typeText(d.Recv.List[0].Type)
		if name := strings.TrimPrefix(receiver, "*"); ast.IsExported(name) {
			g.add(name+"."+d.Name.Name, "method of "+receiver+" "+typeText(d.Type), d.Doc)
		}
	}
}

func (g goNames) addGroup(d *ast.GenDecl) {
	for _, spec := range d.Specs {
		switch spec := spec.(type) {
		case *ast.ValueSpec:
			for i, name := range spec.Names {
				what := d.Tok.String()
				if d.Tok == token.CONST && i < len(spec.Values) {
					what += " " + typeText(spec.Values[i])
				}
				if name.IsExported() {
					g.add(name.Name, what, d.Doc, spec.Doc)
				}
			}
		case *ast.TypeSpec:
			if spec.Name.IsExported() {
				g.addType(spec, d.Doc)
			}
		}
	}
}

// addType lists a struct by its fields, since it may grow, and an interface whole, since it may not.
func (g goNames) addType(spec *ast.TypeSpec, doc *ast.CommentGroup) {
	structure, ok := spec.Type.(*ast.StructType)
	if !ok {
		g.add(spec.Name.Name, "type "+typeText(spec.Type), doc, spec.Doc)
		return
	}
	g.add(spec.Name.Name, "type struct", doc, spec.Doc)
	for _, field := range structure.Fields.List {
		if len(field.Names) == 0 {
			g.add(spec.Name.Name, "embeds "+typeText(field.Type))
		}
		for _, name := range field.Names {
			if name.IsExported() {
				g.add(spec.Name.Name+"."+name.Name, "field "+typeText(field.Type))
			}
		}
	}
}

// typeText leaves out the names of parameters, because no program depends on them.
func typeText(expression ast.Expr) string {
	unname := func(list *ast.FieldList) {
		if list == nil {
			return
		}
		var fields []*ast.Field
		for _, field := range list.List {
			fields = append(fields, slices.Repeat([]*ast.Field{{Type: field.Type}}, max(1, len(field.Names)))...)
		}
		list.List = fields
	}
	for node := range ast.Preorder(expression) {
		if function, ok := node.(*ast.FuncType); ok {
			unname(function.Params)
			unname(function.Results)
		}
	}
	return types.ExprString(expression)
}

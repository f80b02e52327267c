package tfsafe_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestEachLineIsShortAndDoesOneThing(t *testing.T) {
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		src, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		faults, err := styleFaults(path, src)
		for _, fault := range faults {
			t.Error(fault)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestStyleFaults(t *testing.T) {
	for statement, want := range map[string]int{
		"if err := f(); err != nil {}":      0,
		"if _, err = f(); err != nil {}":    0,
		"switch x.n = f(); {case x.n > 0:}": 0,
		"if f(); err != nil {}":             1,
		"if n++; n > 0 {}":                  1,
		"if x.n, err = f(); err != nil {}":  1,
		"switch n += 1; {case ok:}":         1,
		"f(); g()":                          1,
		strings.Repeat("f", maxColumns+1):   1,
	} {
		faults, err := styleFaults("a.go", []byte("package a\nfunc _() {\n"+statement+"\n}"))
		if err != nil || len(faults) != want {
			t.Errorf("%s: got %v, %v; want %d faults", statement, faults, err, want)
		}
	}
}

const maxColumns = 160

// styleFaults lists the lines of a Go file that are too long and, outside tests, those that do two things.
func styleFaults(path string, src []byte) ([]string, error) {
	var faults []string
	report := func(line int, fault string) { faults = append(faults, fmt.Sprintf("%s:%d: %s", path, line, fault)) }
	for i, line := range strings.Split(string(src), "\n") {
		if utf8.RuneCountInString(line) > maxColumns {
			report(i+1, "line too long")
		}
	}
	if strings.HasSuffix(path, "_test.go") {
		return faults, nil
	}
	fset := token.NewFileSet()
	file, err := parser.ParseFile(fset, path, src, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	line := func(pos token.Pos) int { return fset.Position(pos).Line }
	header := func(init ast.Stmt, conditions ...ast.Node) {
		if hidesEffect(init, conditions) {
			report(line(init.Pos()), "side effect in an if or switch header")
		}
	}
	block := func(list []ast.Stmt) {
		for i := 1; i < len(list); i++ {
			if line(list[i-1].End()) == line(list[i].Pos()) {
				report(line(list[i].Pos()), "two statements on one line")
			}
		}
	}
	ast.Inspect(file, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.IfStmt:
			header(n.Init, n.Cond)
		case *ast.TypeSwitchStmt:
			header(n.Init, n.Assign)
		case *ast.SwitchStmt:
			conditions := []ast.Node{n.Tag}
			for _, clause := range n.Body.List {
				for _, e := range clause.(*ast.CaseClause).List {
					conditions = append(conditions, e)
				}
			}
			header(n.Init, conditions...)
		case *ast.BlockStmt:
			block(n.List)
		case *ast.CaseClause:
			block(n.Body)
		case *ast.CommClause:
			block(n.Body)
		}
		return true
	})
	return faults, nil
}

// hidesEffect reports whether the first statement of a header does something other than prepare its conditions.
func hidesEffect(init ast.Stmt, conditions []ast.Node) bool {
	assign, ok := init.(*ast.AssignStmt)
	if !ok {
		return init != nil
	}
	if assign.Tok == token.DEFINE {
		return false
	}
	read := map[string]bool{"_": true}
	for _, condition := range conditions {
		if condition == nil {
			continue
		}
		ast.Inspect(condition, func(n ast.Node) bool {
			if e, ok := n.(ast.Expr); ok {
				read[types.ExprString(e)] = true
			}
			return true
		})
	}
	for _, target := range assign.Lhs {
		if !read[types.ExprString(target)] {
			return true
		}
	}
	return false
}

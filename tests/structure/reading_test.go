package structure

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	maxColumns = 120
	tabColumns = 4
)

// tree is the module's files, from its root.
var tree = os.DirFS("../..")

// filesEnding lists the files of the module whose names end in suffix.
func filesEnding(t *testing.T, suffix string) (paths []string) {
	t.Helper()
	require.NoError(t, fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case strings.HasSuffix(path, suffix):
			paths = append(paths, path)
		}
		return nil
	}))
	require.NotEmpty(t, paths)
	return paths
}

func TestGoIsEasyToRead(t *testing.T) {
	for _, path := range filesEnding(t, ".go") {
		source, err := fs.ReadFile(tree, path)
		require.NoError(t, err)
		for _, complaint := range slices.Concat(longLines(path, source), busyHeaders(t, path, source)) {
			t.Error(complaint)
		}
	}
}

func longLines(path string, source []byte) (complaints []string) {
	for i, line := range strings.Split(string(source), "\n") {
		columns := utf8.RuneCountInString(line) + (tabColumns-1)*strings.Count(line, "\t")
		if columns > maxColumns {
			complaints = append(complaints, fmt.Sprintf(
				"%s:%d: %d columns, over %d (a tab is %d): name a part of it, or break it after a comma or operator",
				path, i+1, columns, maxColumns, tabColumns))
		}
	}
	return complaints
}

// busyHeaders finds the if and switch statements whose header does more than get a value to test.
// A reader takes a header for a question, and misses a change of state in it.
func busyHeaders(t *testing.T, path string, source []byte) (complaints []string) {
	t.Helper()
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, path, source, parser.SkipObjectResolution)
	require.NoError(t, err)
	for node := range ast.Preorder(file) {
		if first, conditions := header(node); first != nil && !isTested(first, conditions) {
			complaints = append(complaints, fmt.Sprintf(
				"%s: move the statement before the semicolon to its own line: "+
					"a header holds only `x := ...` or `x = call()`, with x tested by the condition",
				positions.Position(first.Pos())))
		}
	}
	return complaints
}

// header returns the statement before the semicolon of an if or switch, and what is tested after it.
func header(node ast.Node) (first ast.Stmt, conditions []ast.Node) {
	switch s := node.(type) {
	case *ast.IfStmt:
		for next := s; next != nil; next, _ = next.Else.(*ast.IfStmt) {
			conditions = append(conditions, next.Cond)
		}
		return s.Init, conditions
	case *ast.TypeSwitchStmt:
		return s.Init, []ast.Node{s.Assign}
	case *ast.SwitchStmt:
		if s.Tag != nil {
			conditions = append(conditions, s.Tag)
		}
		for _, clause := range s.Body.List {
			for _, value := range clause.(*ast.CaseClause).List {
				conditions = append(conditions, value)
			}
		}
		return s.Init, conditions
	}
	return nil, nil
}

// isTested reports whether s declares values, or assigns the results of one call, and a condition names one of them.
func isTested(s ast.Stmt, conditions []ast.Node) bool {
	assign, ok := s.(*ast.AssignStmt)
	if !ok || assign.Tok != token.DEFINE && !assignsResults(assign) {
		return false
	}
	for _, condition := range conditions {
		for node := range ast.Preorder(condition) {
			used, ok := node.(ast.Expr)
			if ok && slices.ContainsFunc(assign.Lhs, func(set ast.Expr) bool { return sameText(set, used) }) {
				return true
			}
		}
	}
	return false
}

func assignsResults(assign *ast.AssignStmt) bool {
	call, ok := assign.Rhs[0].(*ast.CallExpr)
	if !ok || assign.Tok != token.ASSIGN || len(assign.Rhs) != 1 {
		return false
	}
	// x = append(x, y) and x = min(x, y) are updates in the shape of a call.
	_, builtin := types.Universe.Lookup(types.ExprString(call.Fun)).(*types.Builtin)
	return !builtin
}

func sameText(a, b ast.Expr) bool { return types.ExprString(a) == types.ExprString(b) }

func TestReadingRulesTellGoodFromBad(t *testing.T) {
	for statement, complaints := range map[string]int{
		"if err := f(); err != nil {}":          0,
		"if q.n, err = f(); err != nil {}":      0,
		"if n := q.n; a {} else if n > 0 {}":    0,
		"switch n := f(); { case n > 0: }":      0,
		"switch v := f(); v.(type) {}":          0,
		"if q.listed = true; q.first == nil {}": 1,
		"if q.n++; q.n > 3 {}":                  1,
		"if q.n += f(); q.n > 3 {}":             1,
		"if n = m; n > 3 {}":                    1,
		"if f(); a {}":                          1,
		"if n := f(); a {}":                     1,
		"if a, b = f(), g(); a {}":              1,
		"if s = append(s, 1); len(s) > 3 {}":    1,
		"if a {} else if n = f(); b {}":         1,
		"switch n = f(); m {}":                  1,
	} {
		source := []byte("package p; func _() { " + statement + " }")
		assert.Len(t, busyHeaders(t, "p.go", source), complaints, statement)
	}
	full := "\t" + strings.Repeat("µ", maxColumns-tabColumns)
	assert.Empty(t, longLines("p.go", []byte(full)))
	assert.Len(t, longLines("p.go", []byte(full+".")), 1)
}

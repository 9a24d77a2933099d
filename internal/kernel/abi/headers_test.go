package abi

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const includes = `
#include <netinet/in.h>
#include <stddef.h>
#include <infiniband/ib.h>
#include <infiniband/sa.h>
#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_sa.h>
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>
#include <rdma/rdma_netlink.h>
#include <rdma/rdma_user_cm.h>
#include <rdma/rdma_user_ioctl_cmds.h>
`

var (
	structName = regexp.MustCompile(`is\s+struct\s+(\w+)`)
	constName  = regexp.MustCompile(`^[A-Z0-9_ |<]*_[A-Z0-9_ |<]*$`)
	wordStart  = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z])`)
	sizes      = types.SizesFor("gc", "amd64")
)

// TestAgainstHeaders turns the package into C assertions, as its comment
// describes, and has the C compiler judge them.
func TestAgainstHeaders(t *testing.T) {
	files, pkg := loadPackage(t)
	c := &assertions{}
	for _, file := range files {
		ast.Inspect(file, func(n ast.Node) bool {
			switch n := n.(type) {
			case *ast.ValueSpec:
				if name := strings.TrimSpace(n.Comment.Text()); constName.MatchString(name) {
					constant := pkg.Scope().Lookup(n.Names[0].Name).(*types.Const)
					c.equal(constant.Name(), "("+name+")", constant.Val())
				}
			case *ast.GenDecl:
				if spec, ok := n.Specs[0].(*ast.TypeSpec); ok {
					c.layout(t, pkg.Scope().Lookup(spec.Name.Name), n.Doc.Text())
				}
			}
			return true
		})
	}
	require.Greater(t, c.count, 500, "the comments that name C's constants and structures were not found")

	cc := exec.CommandContext(t.Context(), "cc", "-fsyntax-only", "-xc", "-")
	cc.Stdin = strings.NewReader(includes + c.String())
	out, err := cc.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func loadPackage(t *testing.T) ([]*ast.File, *types.Package) {
	names, err := filepath.Glob("*.go")
	require.NoError(t, err)
	fset := token.NewFileSet()
	var files []*ast.File
	for _, name := range names {
		if !strings.HasSuffix(name, "_test.go") {
			file, err := parser.ParseFile(fset, name, nil, parser.ParseComments)
			require.NoError(t, err)
			files = append(files, file)
		}
	}
	pkg, err := new(types.Config).Check("abi", fset, files, nil)
	require.NoError(t, err)
	return files, pkg
}

type assertions struct {
	strings.Builder
	count int
}

func (c *assertions) equal(what, expr string, want any) {
	fmt.Fprintf(c, "_Static_assert(%s == %v, %q);\n", expr, want, what)
	c.count++
}

// layout asserts a structure's size and each field's offset and size. A tag
// that ends in ",first" names the first of several C fields that one spans.
func (c *assertions) layout(t *testing.T, obj types.Object, doc string) {
	s, isStruct := obj.Type().Underlying().(*types.Struct)
	match := structName.FindStringSubmatch(doc)
	if !isStruct || match == nil {
		return
	}
	var offset int64
	for i := range s.NumFields() {
		field := s.Field(i)
		size := sizes.Sizeof(field.Type())
		if field.Name() != "_" {
			name, spans := strings.CutSuffix(reflect.StructTag(s.Tag(i)).Get("c"), ",first")
			if name == "" {
				name = strings.ToLower(wordStart.ReplaceAllString(field.Name(), "${1}${3}_${2}${4}"))
			}
			what := obj.Name() + "." + field.Name()
			c.equal(what, fmt.Sprintf("offsetof(struct %s, %s)", match[1], name), offset)
			if !spans {
				c.equal(what, fmt.Sprintf("sizeof(((struct %s *)0)->%s)", match[1], name), size)
			}
		}
		offset += size
	}
	assert.Equal(t, sizes.Sizeof(s), offset, "%s has padding that it does not spell out", obj.Name())
	c.equal(obj.Name(), "sizeof(struct "+match[1]+")", offset)
}

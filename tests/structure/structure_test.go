// Package structure holds the module to its shape: who may import whom, and which
// names it exports.
package structure

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/rxed/rxed/"

var update = flag.Bool("update", false, "record the exported API in testdata/api.txt")

type listed struct {
	ImportPath, Name, Export, Dir string
	Imports                       []string
	GoFiles, CgoFiles             []string
}

func list(t *testing.T, args ...string) (packages []listed) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", append([]string{
		"list", "-json=ImportPath,Name,Export,Dir,Imports,GoFiles,CgoFiles",
	}, args...)...).Output()
	require.NoError(t, err)
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		packages = append(packages, listed{})
		require.NoError(t, decoder.Decode(&packages[len(packages)-1]))
	}
	return packages
}

// A released name can never be taken back, so a new one must be recorded on purpose.
func TestExportedAPI(t *testing.T) {
	var public []string
	for _, p := range list(t, module+"...") {
		path := strings.TrimPrefix(p.ImportPath, module)
		if p.Name != "main" && !strings.Contains(path, "internal") && !strings.HasPrefix(path, "tests") {
			public = append(public, p.ImportPath)
		}
	}
	files := map[string]string{}
	for _, p := range list(t, append([]string{"-export"}, public...)...) {
		files[p.ImportPath] = p.Export
	}
	from := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(files[path])
	})

	var api strings.Builder
	for _, path := range public {
		p, err := from.Import(path)
		require.NoError(t, err)
		for _, name := range p.Scope().Names() {
			describe(&api, "", p.Scope().Lookup(name))
		}
	}
	if *update {
		require.NoError(t, os.WriteFile("testdata/api.txt", []byte(api.String()), 0o600))
	}
	recorded, err := os.ReadFile("testdata/api.txt")
	require.NoError(t, err)
	assert.Equal(t, string(recorded), api.String(), "if names were only added, run: go test ./tests/structure -update")
}

func describe(w io.Writer, indent string, o types.Object) {
	if !o.Exported() {
		return
	}
	short := (*types.Package).Name
	switch o := o.(type) {
	case *types.Const:
		fmt.Fprintf(w, "%s = %s\n", types.ObjectString(o, short), o.Val())
	case *types.TypeName:
		if s, ok := o.Type().Underlying().(*types.Struct); ok {
			fmt.Fprintf(w, "type %s struct\n", types.TypeString(o.Type(), short))
			for field := range s.Fields() {
				describe(w, "\t", field)
			}
		} else {
			fmt.Fprintln(w, types.ObjectString(o, short))
		}
		for method := range types.NewMethodSet(types.NewPointer(o.Type())).Methods() {
			describe(w, "\t", method.Obj())
		}
	default:
		fmt.Fprintln(w, indent+types.ObjectString(o, short))
	}
}

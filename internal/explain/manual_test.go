package explain

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The manual promises that the names of reasons do not change.
func TestReasonsInTheManualExist(t *testing.T) {
	root := os.DirFS("../..")
	var source strings.Builder
	require.NoError(t, fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(root, name)
		source.Write(text)
		return err
	}))
	manual, err := fs.ReadFile(root, "docs/explanations.md")
	require.NoError(t, err)
	_, tables, _ := strings.Cut(string(manual), "\n## Reasons")
	tables, _, _ = strings.Cut(tables, "\n## ")
	firstColumn := strings.Join(regexp.MustCompile(`(?m)^\|[^|]*`).FindAllString(tables, -1), "")
	names := regexp.MustCompile("`(\\w+)`").FindAllStringSubmatch(firstColumn, -1)
	require.NotEmpty(t, names)
	declared := strings.Join(strings.Fields(source.String()), " ") // gofmt aligns fields
	for _, name := range names {
		assert.True(t, strings.Contains(declared, `Name: "`+name[1]+`"`), name[1])
	}
}

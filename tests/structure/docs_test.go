package structure

import (
	"io/fs"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	link       = regexp.MustCompile(`\[([^\[\]]+)\]\(([^)\s]+)\)`)
	code       = regexp.MustCompile("(?s)```.*?```")
	heading    = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug  = regexp.MustCompile(`[^\p{L}\p{N} _-]`)
	methodName = regexp.MustCompile("^`(\\w+)\\.(\\w+)`$")
)

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := fs.ReadFile(tree, name)
	require.NoError(t, err)
	return string(text)
}

// anchors returns those that GitHub makes of a page's headings.
func anchors(page string) (slugs []string) {
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		slugs = append(slugs, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return slugs
}

// A link leads to a file that exists, to a heading that it has, and to the method that its text names.
func TestLinksInTheDocsResolve(t *testing.T) {
	for _, page := range filesEnding(t, ".md") {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(read(t, page), ""), -1) {
			if !strings.Contains(match[2], "://") {
				checkLink(t, page, match[1], match[2])
			}
		}
	}
}

func checkLink(t *testing.T, page, text, target string) {
	file, anchor, _ := strings.Cut(target, "#")
	if file == "" {
		file = page
	} else {
		file = path.Join(path.Dir(page), file)
	}
	switch _, err := fs.Stat(tree, file); {
	case err != nil:
		t.Errorf("%s links to %s, which does not exist", page, target)
	case anchor != "":
		assert.Contains(t, anchors(read(t, file)), anchor, "%s links to %s, which is no heading", page, target)
	case path.Ext(file) == ".go" && methodName.MatchString(text):
		declaration := regexp.MustCompile(methodName.ReplaceAllString(text, `func \(\w+ \*?$1\) $2\(`))
		assert.True(t, declaration.MatchString(read(t, file)), "%s says that %s is in %s", page, text, file)
	}
}

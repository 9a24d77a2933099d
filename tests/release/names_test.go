package release

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

var (
	commandList = regexp.MustCompile(`Available Commands:\n((?:  .*\n)+)`)
	// The groups are the short name, the long one, the value's name and a literal default.
	flagLine = regexp.MustCompile(`(?m)^ +(-\w, )?(--[\w-]+)( \w+)?  .*?( \(default \S+\))?$`)
)

// addCommands adds a command, its flags and all below it, as their help shows them.
func (s surface) addCommands(t *testing.T, rxed string, words ...string) surface {
	help, err := exec.CommandContext(t.Context(), rxed, slices.Concat(words, []string{"--help"})...).Output()
	require.NoError(t, err)
	command := strings.Join(slices.Concat([]string{"rxed"}, words), " ")
	s[command] = true
	for _, m := range flagLine.FindAllStringSubmatch(string(help), -1) {
		flag := command + " " + m[2]
		if m[3] != "" {
			flag += " VALUE"
		}
		s[flag], s[flag+m[4]], s[flag+" "+m[1]] = true, true, true
	}
	if list := commandList.FindStringSubmatch(string(help)); list != nil {
		for line := range strings.Lines(list[1]) {
			s.addCommands(t, rxed, slices.Concat(words, strings.Fields(line)[:1])...)
		}
	}
	return s
}

func TestCommandsAndFlags(t *testing.T) {
	was, is := surface{}.addCommands(t, released(t).rxed), surface{}.addCommands(t, harness.Rxed(t))
	assertKept(t, was, is, "rxed run --nice VALUE (default 5)")
}

// inSource returns what a pattern's group matches in a tree's Go files, tests apart.
func inSource(t *testing.T, dir, pattern string) surface {
	found, re, tree := surface{}, regexp.MustCompile(pattern), os.DirFS(dir)
	for _, top := range []string{"cmd", "internal", "rxe"} {
		require.NoError(t, fs.WalkDir(tree, top, func(name string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
				return err
			}
			text, err := fs.ReadFile(tree, name)
			for _, m := range re.FindAllSubmatch(text, -1) {
				found[string(m[1])] = true
			}
			return err
		}))
	}
	return found
}

// Many reasons and fields show only in rare failures, so these are read from the source.
func TestReasonsAndRareFields(t *testing.T) {
	const reason, field = `Reason\{\s*Name:\s+"(\w+)"`, "`json:\"(\\w+)"
	dir := released(t).dir
	assertKept(t, inSource(t, dir, reason), inSource(t, checkout, reason), "port_down")
	assertKept(t, inSource(t, dir, field), inSource(t, checkout, field), "repeats")
}

// goAPI reads the list that tests/structure keeps true. Members are indented below their type.
func goAPI(t *testing.T, dir string) surface {
	text, err := os.ReadFile(filepath.Join(dir, "tests/structure/testdata/api.txt"))
	require.NoError(t, err)
	api, owner := surface{}, ""
	for line := range strings.SplitSeq(string(text), "\n") {
		if strings.HasPrefix(line, "\t") {
			line = owner + line
		} else {
			owner = line
		}
		api[line] = true
	}
	return api
}

func TestGoAPI(t *testing.T) {
	assertKept(t, goAPI(t, released(t).dir), goAPI(t, checkout), "type rxe.Config struct\tfield Devices int")
}

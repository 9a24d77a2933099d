package install

import (
	"flag"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/tests/internal/harness"
)

var dist = flag.String("dist", "", "the `DIR` of the packages, whose .deb is installed")

func TestPackages(t *testing.T) {
	if *dist == "" {
		t.Skip("scripts/package --test runs this")
	}
	top := checkout(t)

	t.Run("deb", func(t *testing.T) {
		h := harness.NewHost(t)
		assert.Contains(t, h.Run("/usr/bin/rxed", "version"), " commit "+top.commit()+" ")
		assertMainJob(t, h, "/usr/bin/rxed")

		// Slim images have dpkg leave out manual pages, so these come from the file.
		deb := only(t, "rxed_*_"+runtime.GOARCH+".deb")
		top.run("dpkg-deb", "--extract", deb, filepath.Join(h.Dir, "deb"))
		assert.Contains(t, h.Run("man", "-M", "deb/usr/share/man", "rxed"), "rxed-run(1)")
		assert.Contains(t, h.Run("man", "-M", "deb/usr/share/man", "rxed", "run"), "--attach")

		h.Run("cmp", "deb/usr/lib/systemd/user/rxed.service", "/usr/lib/systemd/user/rxed.service")
		assert.Contains(t, h.Run("bash", "-c", "source /usr/share/bash-completion/completions/rxed; complete -p rxed"),
			"__start_rxed")
		h.Run("grep", "-q", "#compdef rxed", "/usr/share/zsh/vendor-completions/_rxed")
		h.Run("grep", "-q", "complete -c rxed", "/usr/share/fish/vendor_completions.d/rxed.fish")
	})

	for arch, emulator := range map[string]string{
		"amd64": "qemu-x86_64", "arm64": "qemu-aarch64", "s390x": "qemu-s390x",
	} {
		t.Run(arch+" archive", func(t *testing.T) {
			h := harness.NewHost(t)
			top.run("tar", "-C", h.Dir, "--strip-components=1", "-xf", only(t, "rxed-*-linux-"+arch+".tar.gz"))
			rxed := filepath.Join(h.Dir, "bin/rxed")
			assertStatic(t, rxed)
			assert.Regexp(t, " commit "+top.commit()+` \S+ linux/`+arch+"\n", h.Run(emulator, rxed, "version"))
			if arch == runtime.GOARCH {
				assertMainJob(t, h, rxed)
			}
		})
	}
}

func only(t *testing.T, pattern string) string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(*dist, pattern))
	require.NoError(t, err)
	require.Len(t, files, 1, pattern)
	return files[0]
}

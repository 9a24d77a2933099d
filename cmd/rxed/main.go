// Command rxed is a software RDMA card for unmodified libibverbs programs.
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rxed/rxed/internal/daemon"
	"github.com/rxed/rxed/internal/kernel/sysfs"
	"github.com/rxed/rxed/internal/launch"
)

func main() {
	cmd, err := newRootCommand().ExecuteC()
	if err == nil {
		return
	}
	warn("%v", err)
	if cmd.Name() == "run" {
		os.Exit(launch.ExitFailed) // any other status may be the command's
	}
	os.Exit(1)
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "rxed",
		Short: "A software RDMA card",
		Long: `rxed is a ConnectX-like RoCEv2 card in userspace. Unmodified libibverbs,
librdmacm and UCX programs run on it with no hardware, root or kernel module.`,
		Example:       "  rxed run -- ibv_devinfo",
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate("rxed {{.Version}}\n")
	root.AddCommand(
		newRunCommand(),
		newSelftestCommand(),
		newServeCommand(),
		newStatusCommand(),
		newEventsCommand(),
		newFaultCommand(),
		newDecodeCommand(),
		newVersionCommand(),
	)
	return root
}

// warn writes a message to stderr in one piece, with later lines indented.
func warn(format string, args ...any) {
	message := strings.TrimSpace(fmt.Sprintf(format, args...))
	fmt.Fprintf(os.Stderr, "rxed: %s\n", strings.ReplaceAll(message, "\n", "\n  "))
}

func printJSON(w io.Writer, v any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

// A socketFlag is the --socket flag of a command that talks to a daemon.
type socketFlag struct{ given string }

func (s *socketFlag) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.given, "socket", "", "the control socket's `PATH` (default $"+daemon.SocketEnv+", or one private to the user)")
}

func (s *socketFlag) path() string {
	enclosing, _ := os.ReadFile(sysfs.SocketFile) // it exists only inside a run
	return cmp.Or(s.given, os.Getenv(daemon.SocketEnv), string(enclosing), daemon.DefaultSocket())
}

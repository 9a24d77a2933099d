// Command rxed is a software RDMA card for unmodified libibverbs programs.
//
// Each subcommand has a file of its name. Start at run.go, which puts together the
// devices (package host), their kernel (service) and the program's sandbox (launch).
package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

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

package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/rxed/rxed/internal/daemon"
	"github.com/rxed/rxed/internal/service"
)

func newStatusCommand() *cobra.Command {
	var (
		socket           socketFlag
		asJSON, listRuns bool
	)
	cmd := &cobra.Command{
		Use:   "status [flags]",
		Short: "List the devices and what programs hold on them",
		Long: `List the devices of the daemon, of the enclosing "rxed run" or of the run that
--pid names, and what programs hold on them.`,
		Example: "  rxed status --runs\n  rxed status --pid 4121",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if listRuns {
				return printRuns(cmd.OutOrStdout(), asJSON)
			}
			status, err := service.AskStatus(cmd.Context(), socket.path())
			if err != nil {
				return err
			}
			if !asJSON {
				_, err = fmt.Fprint(cmd.OutOrStdout(), status)
				return err
			}
			return printJSON(cmd.OutOrStdout(), status)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with every counter")
	cmd.Flags().BoolVar(&listRuns, "runs", false, "list this user's plain runs instead")
	socket.addWithPID(cmd)
	cmd.MarkFlagsMutuallyExclusive("runs", "socket", "pid")
	return cmd
}

func printRuns(w io.Writer, asJSON bool) error {
	runs, err := daemon.Runs()
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(w, map[string]any{"runs": runs})
	}
	_, err = io.WriteString(w, runTable(runs))
	return err
}

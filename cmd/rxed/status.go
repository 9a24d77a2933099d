package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rxed/rxed/internal/service"
)

func newStatusCommand() *cobra.Command {
	var (
		socket socketFlag
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "status [flags]",
		Short: "List the devices and what programs hold on them",
		Long:  `List the devices of the daemon, or of the enclosing "rxed run", and what programs hold on them.`,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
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
	socket.addTo(cmd)
	return cmd
}

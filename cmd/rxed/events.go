package main

import (
	"context"
	"fmt"
	"os/signal"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/explain"
)

func newEventsCommand() *cobra.Command {
	var (
		socket             socketFlag
		asJSON, trace, all bool
	)
	cmd := &cobra.Command{
		Use:   "events [flags]",
		Short: "Follow failures and notices as they happen",
		Long: `Follow the failures of the daemon, of the enclosing "rxed run" or of the run that
--pid names, and the GIDs and multicast groups that come and go, until SIGINT or SIGTERM.`,
		Example: "  rxed events --trace\n  rxed events --json | jq -r .reason",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, release := signal.NotifyContext(cmd.Context(), unix.SIGINT, unix.SIGTERM)
			defer release()
			options := explain.Options{Notices: true, Traces: trace, Routine: all, Echoes: all}
			stream, err := explain.Follow(socket.path(), options)
			if err != nil {
				return err
			}
			defer context.AfterFunc(ctx, func() {
				release() // a second signal need not wait for the backlog
				stream.Finish()
			})()
			warn("following events")

			out := cmd.OutOrStdout()
			encoder := newJSONEncoder(out)
			encoder.SetEscapeHTML(false)
			return stream.Each(func(r explain.Record) error {
				if asJSON {
					return encoder.Encode(r)
				}
				_, err := fmt.Fprintln(out, r.Time.Local().Format("15:04:05.000000"), r.String())
				return err
			})
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&asJSON, "json", false, "print a line of JSON for each event")
	flags.BoolVar(&trace, "trace", false, "add each verb, WQE, packet and CQE, decoded; this slows the card")
	flags.BoolVar(&all, "all", false,
		"add the failures that healthy programs meet too, such as feature probes and late packets")
	socket.addWithPID(cmd)
	return cmd
}

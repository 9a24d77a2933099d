package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/rxed/rxed/internal/daemon"
	"github.com/rxed/rxed/internal/fault"
	"github.com/rxed/rxed/internal/host"
)

// The control requests. Each is answered with a faultList.
const (
	opFaultAdd    = "fault.add"
	opFaultList   = "fault.list"
	opFaultRemove = "fault.remove"
)

type faultArgs struct {
	Specs []string `json:"specs,omitempty"`
	IDs   []int    `json:"ids,omitempty"`
	All   bool     `json:"all,omitempty"`
}

// faultList is what "rxed fault list --json" prints: fields may be added, but never changed.
type faultList struct {
	Seed  uint64         `json:"seed"`
	Rules []fault.Status `json:"rules"`
}

func newFaultCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fault",
		Short: "Make live devices fail",
		Long: `Add, list and remove the fault rules of the daemon, of the enclosing "rxed run" or
of the run that --pid names. A spec is a kind of fault and then KEY=VALUE pairs,
with commas between:

` + fault.Synopsis(),
		Example: `  rxed fault add drop,rate=0.03 delay,time=5ms
  rxed fault add fail,verb=reg_mr,nth=2,errno=ENOMEM
  rxed fault add port-down,after=2s,for=500ms`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newFaultAddCommand(), newFaultListCommand(), newFaultRemoveCommand())
	return cmd
}

func newFaultAddCommand() *cobra.Command {
	var socket socketFlag
	cmd := &cobra.Command{
		Use:   "add [flags] SPEC...",
		Short: "Add rules, and print their IDs",
		Long:  "Add rules, and print their IDs. The kinds and their keys are:\n\n" + fault.Synopsis(),
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, specs []string) error {
			rules, err := parseFaults(specs)
			if err != nil {
				return err
			}
			added, err := daemon.Ask[faultList](cmd.Context(), socket.path(), opFaultAdd, faultArgs{Specs: specs})
			if err != nil {
				return err
			}
			printSeed(rules, added.Seed)
			for _, r := range added.Rules {
				fmt.Fprintln(cmd.OutOrStdout(), r.ID)
			}
			return nil
		},
	}
	socket.addWithPID(cmd)
	return cmd
}

func newFaultListCommand() *cobra.Command {
	var (
		socket socketFlag
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "list [flags]",
		Short: "List the rules, and how often each has fired",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			list, err := daemon.Ask[faultList](cmd.Context(), socket.path(), opFaultList, nil)
			if err != nil {
				return err
			}
			if !asJSON {
				return printFaults(cmd.OutOrStdout(), list.Rules)
			}
			return printJSON(cmd.OutOrStdout(), list)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with the seed")
	socket.addWithPID(cmd)
	return cmd
}

func printFaults(w io.Writer, rules []fault.Status) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tSTATE\tMATCHED\tFIRED\tSPEC")
	for _, r := range rules {
		fmt.Fprintf(table, "%d\t%s\t%d\t%d\t%s\n", r.ID, r.State, r.Matched, r.Fired, r.Spec)
	}
	return table.Flush()
}

func newFaultRemoveCommand() *cobra.Command {
	var (
		socket socketFlag
		args   faultArgs
	)
	cmd := &cobra.Command{
		Use:   "remove [flags] ID... | --all",
		Short: "Remove rules, and restore the ports and addresses that they hold",
		RunE: func(cmd *cobra.Command, ids []string) error {
			if args.All == (len(ids) > 0) {
				return errors.New("give the IDs of rules, which `rxed fault list` shows, or else --all")
			}
			for _, text := range ids {
				id, err := strconv.Atoi(text)
				if err != nil {
					return fmt.Errorf("%.64q is not the ID of a rule; `rxed fault list` shows them", text)
				}
				args.IDs = append(args.IDs, id)
			}
			_, err := daemon.Ask[faultList](cmd.Context(), socket.path(), opFaultRemove, args)
			return err
		},
	}
	cmd.Flags().BoolVar(&args.All, "all", false, "remove every rule")
	socket.addWithPID(cmd)
	return cmd
}

func parseFaults(specs []string) (rules []fault.Rule, err error) {
	for _, spec := range specs {
		rule, err := fault.Parse(spec)
		if err != nil {
			return nil, fmt.Errorf("fault %.200q: %w", spec, err)
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

func serveFaults(server *daemon.Server, h *host.Host) {
	handle := func(op string, do func(faultArgs) ([]fault.Status, error)) {
		server.Handle(op, func(_ context.Context, r *daemon.Request) error {
			var args faultArgs
			if err := r.Args(&args); err != nil {
				return err
			}
			h.Lock()
			rules, err := do(args)
			h.Unlock()
			if err != nil {
				return err
			}
			return r.Send(faultList{h.Faults.Seed(), rules})
		})
	}
	handle(opFaultList, func(faultArgs) ([]fault.Status, error) { return h.Faults.List(), nil })
	handle(opFaultAdd, func(args faultArgs) ([]fault.Status, error) {
		rules, err := parseFaults(args.Specs)
		if err != nil {
			return nil, err
		}
		return h.Faults.Add(rules...)
	})
	handle(opFaultRemove, func(args faultArgs) ([]fault.Status, error) {
		if args.All {
			h.Faults.Clear()
		}
		err := h.Faults.Remove(args.IDs...)
		return h.Faults.List(), err
	})
}

// printSeed says how to get the same choices again, if rules make any.
func printSeed(rules []fault.Rule, seed uint64) {
	if slices.ContainsFunc(rules, fault.Rule.Random) {
		warn("the random faults follow --seed %d", seed)
	}
}

// warnOfUnfiredRules names the rules that have tested nothing.
func warnOfUnfiredRules(h *host.Host) {
	h.Lock()
	rules := h.Faults.List()
	h.Unlock()
	for _, r := range rules {
		if r.Fired == 0 {
			warn("%s", r.NeverFired())
		}
	}
}

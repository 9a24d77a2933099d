package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rxed/rxed/internal/decode"
)

type decodeFlags struct {
	json, wqe, cqe bool
	paste          decode.PasteOptions
}

func newDecodeCommand() *cobra.Command {
	var d decodeFlags
	cmd := &cobra.Command{
		Use:   "decode [--wqe | --cqe] [FILE]",
		Short: "Print a capture, or explain WQEs and CQEs pasted from a log",
		Long: `Print the RoCEv2 packets of a pcap or pcapng capture, one a line. With --wqe or
--cqe, explain the hexadecimal dumps in a log of libmlx5, Linux or UCX instead.
--cqe also explains the one-line errors of NCCL, perftest and UCX.
With no FILE, or with -, read standard input.`,
		Example: `  rxed decode run.pcap
  tcpdump -i any -U -w - udp port 4791 | rxed decode
  dmesg | rxed decode --cqe`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 {
				return fmt.Errorf("decode reads one file, not %d; a pasted dump goes on standard input", len(args))
			}
			return nil
		},
		RunE: d.run,
	}
	flags := cmd.Flags()
	flags.BoolVar(&d.json, "json", false, "print one JSON object a line")
	flags.BoolVar(&d.wqe, "wqe", false, "explain work queue entries")
	flags.BoolVar(&d.cqe, "cqe", false, "explain completion queue entries")
	flags.Func("layout", "the `KIND` of a WQE's queue: rc, uc, ud, xrc, dc, eth, recv or srq",
		oneOf(&d.paste.Layout, decode.RC, decode.UC, decode.UD, decode.XRC, decode.DC, decode.Ethernet,
			decode.Recv, decode.SRQ))
	flags.Func("driver", "the `FORMAT` of a WQE: mlx5 or mlx4", oneOf(&d.paste.Driver, decode.Mlx5, decode.Mlx4))
	flags.Func("words", "the byte `ORDER` of a dump's words: big or little",
		oneOf(&d.paste.Words, decode.BigEndian, decode.LittleEndian))
	return cmd
}

func oneOf[T ~string](chosen *T, choices ...T) func(string) error {
	return func(text string) error {
		*chosen = T(strings.ToLower(text))
		if !slices.Contains(choices, *chosen) {
			return fmt.Errorf("it must be one of %v", choices)
		}
		return nil
	}
}

func (d *decodeFlags) run(cmd *cobra.Command, args []string) error {
	switch {
	case d.wqe && d.cqe:
		return errors.New("give --wqe or --cqe, not both")
	case !d.wqe && (d.paste.Layout != "" || d.paste.Driver != ""):
		return errors.New("--layout and --driver go with --wqe")
	case !d.wqe && !d.cqe && d.paste.Words != "":
		return errors.New("--words goes with --wqe or --cqe")
	}
	in := cmd.InOrStdin()
	if len(args) == 1 && args[0] != "-" {
		file, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		in = file
	}
	switch {
	case d.wqe:
		return d.explain(cmd.OutOrStdout(), in, decode.PastedWQEs)
	case d.cqe:
		return d.explain(cmd.OutOrStdout(), in, decode.PastedCQEs)
	}
	return d.capture(cmd.OutOrStdout(), in)
}

func (d *decodeFlags) capture(out io.Writer, in io.Reader) error {
	format := decode.Text
	if d.json {
		format = decode.JSON
	}
	skipped, err := decode.Capture(out, in, format)
	if text := skipped.String(); text != "" {
		warn("%s", text)
	}
	if errors.Is(err, decode.ErrNotCapture) {
		return fmt.Errorf("%w; for a dump in hexadecimal, give --wqe or --cqe", err)
	}
	return err
}

type pasteReader func(io.Reader, decode.PasteOptions, func(decode.Entry)) error

// explain prints the entries that could be read, even if others could not.
func (d *decodeFlags) explain(to io.Writer, in io.Reader, read pasteReader) error {
	out, separator := bufio.NewWriter(to), "" // it keeps the first write error for Flush
	unread := read(in, d.paste, func(e decode.Entry) {
		if d.json {
			_ = json.NewEncoder(out).Encode(e)
			return
		}
		_, _ = out.WriteString(separator + e.String())
		separator = "\n"
	})
	return cmp.Or(out.Flush(), unread)
}

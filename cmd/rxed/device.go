package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rxed/rxed/internal/fault"
	"github.com/rxed/rxed/internal/host"
	"github.com/rxed/rxed/internal/kernel/sysfs"
	"github.com/rxed/rxed/roce"
)

// deviceFlags describe the devices of run and serve.
type deviceFlags struct {
	set    *pflag.FlagSet
	config host.Config
	pkeys  []roce.PKey
}

func (d *deviceFlags) addTo(cmd *cobra.Command) {
	set, config := pflag.NewFlagSet("device", pflag.ContinueOnError), &d.config
	set.Func("udp", "reach other hosts through UDP port 4791 of `ADDR`; repeatable",
		appending(&config.UDP, netip.ParseAddr))
	set.StringVar(&config.TAP, "tap", "", "be a host of its own behind the TAP interface `NAME`")
	set.Func("addr", "the address of that host, as a `CIDR`; repeatable",
		appending(&config.Addrs, netip.ParsePrefix))
	set.IntVar(&config.Devices, "devices", 1, "make `N` devices, mlx5_0 and up")
	set.Func("mtu", "the active RDMA MTU in `BYTES`, 256 to 4096 (default the largest that fits the link)", d.setMTU)
	set.Func("pkey", "put `KEY` in the partition table, in place of 0xffff; repeatable",
		appending(&d.pkeys, parsePKey))
	set.StringVar(&config.CaptureFile, "pcap", "", "record every packet in `FILE`")
	set.Func("fault",
		"make the devices fail as `SPEC` says, such as drop,rate=0.03; repeatable (see rxed fault --help)",
		appending(&config.Faults, fault.Parse))
	set.Uint64Var(&config.Seed, "seed", 0, "fix every random choice with `N` (default a new one for each run)")
	set.Float64Var(&config.TimeScale, "time-scale", 1, "multiply transport and CM timeouts by `F`")
	set.Func("memlock", "let each process pin `SIZE` of memory, such as 8M, as RLIMIT_MEMLOCK does (default unlimited)",
		d.setMemlock)
	set.BoolVar(&config.Strict, "strict", false, "refuse all that Linux or a ConnectX does, where rxed would only warn")
	set.Func("gid-holes", "leave the entries `RANGES` of the GID table empty, such as 0-3, as in a pod",
		func(text string) (err error) {
			config.GIDHoles, err = host.ParseGIDHoles(text)
			return err
		})
	d.set = set
	cmd.Flags().AddFlagSet(set)
}

// given returns the name of a device flag that the user gave, or "".
func (d *deviceFlags) given() (name string) {
	d.set.VisitAll(func(f *pflag.Flag) {
		if f.Changed {
			name = "--" + f.Name
		}
	})
	return name
}

// start starts the devices. stop ends them, and reports what the user must know.
func (d *deviceFlags) start() (h *host.Host, stop func() error, err error) {
	config := d.config
	if config.Devices < 1 || config.Devices > sysfs.MaxDevices {
		return nil, nil, fmt.Errorf("--devices must be from 1 to %d, not %d", sysfs.MaxDevices, config.Devices)
	}
	if config.TimeScale == 0 {
		return nil, nil, errors.New("--time-scale must be above 0")
	}
	if !d.set.Changed("seed") {
		config.Seed = uint64(rand.Uint32()) // short enough to type
	}
	config.PKeys = slices.Repeat([][]roce.PKey{d.pkeys}, config.Devices)
	if h, err = host.Start(config); err != nil {
		return nil, nil, err
	}
	if !d.set.Changed("seed") {
		printSeed(config.Faults, config.Seed)
	}
	return h, func() error {
		err := h.Close()
		warnOfUnfiredRules(h)
		return err
	}, nil
}

func appending[T any](list *[]T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		value, err := parse(strings.TrimSpace(text))
		*list = append(*list, value)
		return err
	}
}

func (d *deviceFlags) setMTU(text string) error {
	n, _ := strconv.Atoi(strings.TrimSpace(text))
	d.config.MTU = roce.MTUAtMost(n)
	if !d.config.MTU.Valid() || d.config.MTU.Bytes() != n {
		return errors.New("it must be 256, 512, 1024, 2048 or 4096")
	}
	return nil
}

func (d *deviceFlags) setMemlock(text string) error {
	text = strings.TrimSpace(text)
	if strings.EqualFold(text, "unlimited") {
		d.config.Memlock = 0
		return nil
	}
	size, err := units.RAMInBytes(text)
	if err != nil || size < int64(os.Getpagesize()) {
		return errors.New("it must be unlimited, or a size of at least a page, such as 64K or 8M; " +
			"a bare number is bytes, where ulimit -l has KiB")
	}
	d.config.Memlock = uint64(size)
	return nil
}

func parsePKey(text string) (roce.PKey, error) {
	n, err := strconv.ParseUint(text, 0, 16)
	if err != nil || text[0] == '0' && !strings.HasPrefix(strings.ToLower(text), "0x") {
		return 0, errors.New("it must be a number of 16 bits, such as 0x8001")
	}
	return roce.PKey(n), nil
}

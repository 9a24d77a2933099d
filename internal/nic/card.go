// Package nic is the card: a network interface controller like the ConnectX-5, with one
// port. It knows nothing of Linux, and would work as it is under any mlx5 driver.
//
// A driver gives the card commands, which make numbered objects: protection domains,
// memory keys, completion queues (CQs), queue pairs (QPs) and the like. Each is made from
// a context, the struct of its settings, and belongs to an Owner. After that, work needs
// no command. A program writes to a queue in its own memory, and rings a Doorbell. The
// card answers in a CQ, and raises Events.
//
// Package transport runs the QPs. Package fabric holds the lock that every caller must
// hold, and calls PollDoorbells and Receive.
//
// Start with Card.CreateQP, and then Card.PollDoorbells.
package nic

import (
	"encoding/binary"
	"net"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/roce"
)

var (
	// ErrBadConfig is the reason when a port cannot have an MTU, a P_Key or an address.
	ErrBadConfig = &diag.Reason{Name: "bad_device_config", Errno: syscall.EINVAL}
	errFatal     = &diag.Reason{Name: "device_fatal", Errno: syscall.EIO}
)

// Config describes a card.
type Config struct {
	MAC [6]byte
	MTU roce.MTU
	// PKeys is the partition table; empty means the default partition alone.
	PKeys []roce.PKey
}

// Network is what a card is plugged into.
type Network interface {
	// GIDChanged says that c has gained or lost an address.
	GIDChanged(c *Card, gid roce.GID, has bool)
	// LinkChanged says that c's port has gone down or come up.
	LinkChanged(c *Card)
	// Changed says that one of c's tables, or its state, has changed.
	Changed(c *Card)

	// Join and Leave bracket the time for which c has QPs in a multicast group.
	Join(c *Card, group roce.GID, pkey roce.PKey) error
	Leave(c *Card, group roce.GID)

	// ExpectDoorbell says that a QP has just become ready to send.
	ExpectDoorbell()
}

// A Card is one device.
type Card struct {
	transport.Port
	Index int
	MAC   net.HardwareAddr
	GUID  uint64

	// Events, if set, is told of the events of the port and of the whole card.
	Events EventSink
	// OnMAD, if set, takes each management datagram for QP1. p lasts only for the call.
	OnMAD func(p *roce.Packet)
	// Filtered, if set, reports whether a packet for one of the QPs is lost on its way in.
	Filtered func(p *roce.Packet) bool

	engine  *transport.Engine
	network Network
	failure *diag.Failure
	gsiPSN  roce.PSN

	unplugged, noCarrier bool // why the port is down

	gids      []GIDEntry
	groups    map[roce.GID][]*QP // the members of each multicast group
	doorbells []*Doorbell        // those to poll
	restUntil time.Duration      // of their sweeps
	dueQPs    []*QP              // scratch

	pds   table[*PD]
	cqs   table[*CQ]
	srqs  table[*SRQ]
	xrcds table[*XRCD]
	uars  table[*UAR]
	qps   table[*QP]

	generalObjects table[*GeneralObject]

	destroyedQPs destroyedQPs
}

// New returns the card mlx5_INDEX, whose QPs run on e.
func New(index int, config Config, e *transport.Engine, network Network) (*Card, error) {
	if !config.MTU.Valid() {
		return nil, ErrBadConfig.Because("the MTU must be 256, 512, 1024, 2048 or 4096")
	}
	pkeys, err := checkPKeys(config.PKeys)
	if err != nil {
		return nil, err
	}
	c := &Card{
		Index: index, MAC: config.MAC[:], GUID: guidOf(config.MAC),
		engine: e, network: network, groups: map[roce.GID][]*QP{},
		pds:   newTable[*PD]("protection domain", MaxPDs, 1, lastNumber),
		cqs:   newTable[*CQ]("CQ", MaxCQs, 1, lastNumber),
		srqs:  newTable[*SRQ]("SRQ", MaxSRQs, 1, lastNumber),
		xrcds: newTable[*XRCD]("XRC domain", MaxXRCDs, 1, lastNumber),
		uars:  newTable[*UAR]("UAR", MaxUARs, 1, MaxUARs),
		qps:   newTable[*QP]("QP", MaxQPs, firstQPN, firstReservedQPN-1),

		generalObjects: newTable[*GeneralObject]("general object", MaxGeneralObjects, 1, MaxGeneralObjects),
	}
	c.Port = transport.Port{
		Name: "mlx5_" + strconv.Itoa(index), MTU: config.MTU, PKeys: pkeys, GIDs: c, Keys: mkey.NewTable(&e.Timers),
	}
	// Numbers differ between cards, so that one used on the wrong card fails.
	c.qps.latest = firstQPN + uint32(index)*0x1000
	return c, nil
}

// guidOf makes a GUID from a MAC address as Mellanox does.
func guidOf(mac [6]byte) uint64 {
	return binary.BigEndian.Uint64([]byte{mac[0], mac[1], mac[2], 0x03, 0x00, mac[3], mac[4], mac[5]})
}

// SetPKeys replaces the partition table. QPs keep their indices into it.
func (c *Card) SetPKeys(keys []roce.PKey) error {
	table, err := checkPKeys(keys)
	if err == nil {
		c.PKeys = table
		c.announce(diag.PKeyChange)
	}
	return err
}

func checkPKeys(keys []roce.PKey) ([]roce.PKey, error) {
	if len(keys) == 0 {
		return []roce.PKey{roce.DefaultPKey}, nil
	}
	if len(keys) > MaxPKeys {
		return nil, ErrBadConfig.Because("%d P_Keys, but the table holds %d", len(keys), MaxPKeys)
	}
	for _, k := range keys {
		if k.Partition() == 0 {
			return nil, ErrBadConfig.Because(
				"P_Key %v is not valid: its low 15 bits, which name the partition, are 0", k)
		}
	}
	return slices.Clone(keys), nil
}

// SetDown pulls the port's cable, or puts it back. QPs keep their states, and
// fail only if their retries run out meanwhile.
func (c *Card) SetDown(down bool) {
	c.unplugged = down
	c.updatePort()
}

// SetCarrier is SetDown for the other end of the cable. The port is up while both are.
func (c *Card) SetCarrier(up bool) {
	c.noCarrier = !up
	c.updatePort()
}

func (c *Card) updatePort() {
	down := c.unplugged || c.noCarrier
	if down == c.Down || c.failure != nil {
		return
	}
	c.Down = down
	if down {
		c.Counters[diag.LinkDowned]++
		c.announce(diag.PortError)
	} else {
		c.announce(diag.PortActive)
	}
	c.network.LinkChanged(c)
}

// Failure returns why the card has stopped for good, or nil.
func (c *Card) Failure() error {
	if c.failure == nil {
		return nil
	}
	return c.failure
}

// Fail is a fatal error of the card: all work is flushed, and of the commands only
// those that query or destroy still work.
func (c *Card) Fail(cause string) {
	if c.failure != nil {
		return
	}
	why := errFatal.Because("%s has had a fatal error: %s", c.Name, cause)
	c.engine.Publish(diag.Event{
		Kind: diag.AsyncError, Device: c.Name, What: c.Name, Outcome: diag.DeviceFatal.String(), Failure: why,
	})
	c.Halt(why)
}

// Halt is Fail for a cause that needs no explanation.
func (c *Card) Halt(why *diag.Failure) {
	if c.failure != nil {
		return
	}
	wasUp := !c.Down
	c.failure, c.Down = why, true
	if wasUp {
		c.network.LinkChanged(c)
	}
	for _, q := range c.QPs() {
		q.FailWith(why, false)
	}
	c.announce(diag.DeviceFatal)
}

// announce raises an event of the port or the card.
func (c *Card) announce(event diag.Async) {
	c.network.Changed(c)
	c.engine.AfterCommit(func() { raise(c.Events, event, PortNumber) })
}

package netlink

import (
	"encoding/binary"
	"strings"

	nl "github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/sysfs"
)

// A request is one message from a program.
type request struct {
	host    Host
	port    uint32 // the netlink port ID of its socket
	header  nl.Header
	args    []nl.Attribute
	devices []sysfs.Device
}

func (r *request) isDump() bool { return r.header.Flags&nl.Dump != 0 }

func (r *request) arg(id uint16) []byte {
	for _, a := range r.args {
		if a.Type == id {
			return a.Data
		}
	}
	return nil
}

// number returns a 32-bit argument, and whether the request has it.
func (r *request) number(id uint16) (uint32, bool) {
	if data := r.arg(id); len(data) >= 4 {
		return binary.NativeEndian.Uint32(data), true
	}
	return 0, false
}

func (r *request) text(id uint16) string {
	text, _, _ := strings.Cut(string(r.arg(id)), "\x00")
	return text
}

// thePort is the number of each device's only port.
const thePort = 1

type device struct {
	sysfs.Device
	index int
}

// device returns the device that the request names, having checked any port that it names too.
func (r *request) device() (device, error) {
	index, ok := r.number(abi.NLDeviceIndex)
	if !ok {
		return device{}, refuse(unix.EINVAL, "the request names no device")
	}
	if uint64(index) >= uint64(len(r.devices)) {
		return device{}, refuse(unix.EINVAL, "no device has the index %d", index)
	}
	if port, ok := r.number(abi.NLPort); ok && port != thePort {
		return device{}, refuse(unix.EINVAL, "%s has no port %d", r.devices[index].Name, port)
	}
	return device{r.devices[index], int(index)}, nil
}

// with returns a message about the device.
func (d device) with(more ...nl.Attribute) attributes {
	return append(attributes{u32(abi.NLDeviceIndex, uint32(d.index)), text(abi.NLDeviceName, d.Name)}, more...)
}

// forEachDevice returns a command that describes one device, or in a dump all.
func forEachDevice(describe func(*request, device) attributes) command {
	return func(r *request) (results []attributes, err error) {
		if !r.isDump() {
			d, err := r.device()
			if err != nil {
				return nil, err
			}
			return []attributes{d.with(describe(r, d)...)}, nil
		}
		for i := range r.devices {
			d := device{r.devices[i], i}
			results = append(results, d.with(describe(r, d)...))
		}
		return results, nil
	}
}

// forPort returns a command that describes the port of one device.
func forPort(describe func(device) attributes) command {
	return func(r *request) ([]attributes, error) {
		d, err := r.device()
		if err != nil {
			return nil, err
		}
		return []attributes{append(d.with(u32(abi.NLPort, thePort)), describe(d)...)}, nil
	}
}

// attributes is the body of a message, or of an attribute that nests others.
type attributes []nl.Attribute

func (a attributes) encode() []byte {
	encoded, _ := nl.MarshalAttributes(a) // it fails only past 64 KiB
	return encoded
}

func u8(id uint16, v uint8) nl.Attribute { return nl.Attribute{Type: id, Data: []byte{v}} }

func u32(id uint16, v uint32) nl.Attribute {
	return nl.Attribute{Type: id, Data: binary.NativeEndian.AppendUint32(nil, v)}
}

func u64(id uint16, v uint64) nl.Attribute {
	return nl.Attribute{Type: id, Data: binary.NativeEndian.AppendUint64(nil, v)}
}

func text(id uint16, v string) nl.Attribute { return nl.Attribute{Type: id, Data: []byte(v + "\x00")} }

func nest(id uint16, inner ...nl.Attribute) nl.Attribute {
	return nl.Attribute{Type: id, Data: attributes(inner).encode()}
}

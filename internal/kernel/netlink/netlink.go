// Package netlink answers RDMA netlink, the socket through which Linux describes
// its RDMA devices. libibverbs lists the devices with it, and iproute2's rdma
// shows their ports, objects and counters.
//
// A request is a header and a list of typed attributes. It asks about one thing,
// or for a "dump" of all things of a kind, whose reply is many messages and an end
// mark. Start at Answer; commands lists what may be asked.
package netlink

import (
	"encoding/binary"
	"errors"
	"fmt"
	"syscall"

	nl "github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/sysfs"
)

// A Host is what RDMA netlink describes. A device's index is its place in Devices.
type Host interface {
	Devices() []sysfs.Device
	Resources(device int) Resources
}

// A command returns the attributes of each message of its reply.
type command func(*request) ([]attributes, error)

var commands = map[abi.NetlinkCommand]command{
	abi.NetlinkGetDevice:       forEachDevice(describeDevice),
	abi.NetlinkGetPort:         forPort(describePort),
	abi.NetlinkGetNode:         getNode,
	abi.NetlinkGetSystem:       getSystem,
	abi.NetlinkGetCounters:     getCounters,
	abi.NetlinkGetCounterNames: forPort(nameCounters),

	abi.NetlinkGetSummary: forEachDevice(summarize),
	abi.NetlinkGetPD:      pds.get,
	abi.NetlinkGetCQ:      cqs.get,
	abi.NetlinkGetQP:      qps.get,
	abi.NetlinkGetCMID:    cmIDs.get,
	abi.NetlinkGetMR:      mrs.get,
	abi.NetlinkGetContext: contexts.get,
	abi.NetlinkGetSRQ:     srqs.get,

	abi.NetlinkSetDevice:      refuseChange,
	abi.NetlinkNewLink:        refuseChange,
	abi.NetlinkDeleteLink:     refuseChange,
	abi.NetlinkSetSystem:      refuseChange,
	abi.NetlinkSetCounters:    refuseChange,
	abi.NetlinkDeleteCounters: refuseChange,
}

func refuseChange(*request) ([]attributes, error) {
	return nil, refuse(unix.EOPNOTSUPP, "rxed's devices are set up by its flags, and netlink cannot change them")
}

// A refusal is an errno and the text that goes with it, which iproute2 prints.
type refusal struct {
	errno syscall.Errno
	text  string
}

func (r refusal) Error() string { return r.text }

func refuse(errno syscall.Errno, format string, args ...any) error {
	return refusal{errno, fmt.Sprintf(format, args...)}
}

// Answer returns the datagrams that answer one from the socket with the given
// port ID. Like Linux, it ignores all from the first malformed header on.
func Answer(host Host, port uint32, datagram []byte) (replies [][]byte) {
	for len(datagram) >= unix.NLMSG_HDRLEN {
		var header nl.Header
		_, _ = binary.Decode(datagram, binary.NativeEndian, &header) // it is long enough
		if header.Length < unix.NLMSG_HDRLEN || uint64(header.Length) > uint64(len(datagram)) {
			break
		}
		r := &request{host: host, port: port, header: header}
		replies = append(replies, r.answer(datagram[unix.NLMSG_HDRLEN:header.Length])...)
		datagram = datagram[min(aligned(int(header.Length)), len(datagram)):]
	}
	return replies
}

func aligned(n int) int { return (n + unix.NLMSG_ALIGNTO - 1) &^ (unix.NLMSG_ALIGNTO - 1) }

// answer returns the reply to one request, with a datagram for each message.
func (r *request) answer(body []byte) (replies [][]byte) {
	results, err := r.run(body)
	if err != nil {
		return [][]byte{r.acknowledge(err)}
	}
	var flags nl.HeaderFlags
	if r.isDump() {
		flags = nl.Multi
	}
	for _, result := range results {
		replies = append(replies, r.message(r.header.Type, flags, result.encode()))
	}
	switch {
	case r.isDump():
		replies = append(replies, r.message(nl.Done, flags, binary.NativeEndian.AppendUint32(nil, 0)))
	case r.header.Flags&nl.Acknowledge != 0:
		replies = append(replies, r.acknowledge(nil))
	}
	return replies
}

func (r *request) run(body []byte) (results []attributes, err error) {
	if r.header.Flags&nl.Request == 0 || r.header.Type < unix.NLMSG_MIN_TYPE {
		return nil, nil
	}
	run, known := commands[abi.NetlinkCommand(r.header.Type-abi.NetlinkDevices)]
	if !known {
		return nil, refuse(unix.EINVAL, "rxed does not know RDMA netlink's message type %#x", uint16(r.header.Type))
	}
	r.args, err = nl.UnmarshalAttributes(body)
	if err != nil {
		return nil, refuse(unix.EINVAL, "the request's attributes are malformed")
	}
	r.devices = r.host.Devices()
	return run(r)
}

// acknowledge returns struct nlmsgerr, which has an errno of 0 for success.
func (r *request) acknowledge(err error) []byte {
	why, failed := errors.AsType[refusal](err)
	body := binary.NativeEndian.AppendUint32(nil, uint32(-int32(why.errno)))
	body, _ = binary.Append(body, binary.NativeEndian, r.header) // its size is fixed
	if !failed {
		return r.message(nl.Error, nl.Capped, body)
	}
	explanation := attributes{text(unix.NLMSGERR_ATTR_MSG, why.text)}
	return r.message(nl.Error, nl.Capped|nl.AcknowledgeTLVs, append(body, explanation.encode()...))
}

func (r *request) message(kind nl.HeaderType, flags nl.HeaderFlags, body []byte) []byte {
	length := uint32(aligned(unix.NLMSG_HDRLEN + len(body)))
	header := nl.Header{Length: length, Type: kind, Flags: flags, Sequence: r.header.Sequence, PID: r.port}
	encoded, _ := nl.Message{Header: header, Data: body}.MarshalBinary() // the length is aligned
	return encoded
}

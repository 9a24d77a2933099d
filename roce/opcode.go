package roce

import "fmt"

// Opcode is the first byte of the BTH: a Service and an Operation.
type Opcode uint8

// Service is the transport service that an opcode belongs to.
type Service uint8

// The services that RoCEv2 carries.
const (
	RC  Service = 0x00 // reliable connection
	UC  Service = 0x20 // unreliable connection
	UD  Service = 0x60 // unreliable datagram
	XRC Service = 0xa0 // extended reliable connection
)

// CNP is the congestion notification packet, which belongs to no service.
const CNP Opcode = 0x81

// Operation is what a packet does, whatever its service.
type Operation uint8

// The operations, numbered as in the InfiniBand specification.
const (
	SendFirst Operation = iota
	SendMiddle
	SendLast
	SendLastImm
	SendOnly
	SendOnlyImm
	WriteFirst
	WriteMiddle
	WriteLast
	WriteLastImm
	WriteOnly
	WriteOnlyImm
	ReadRequest
	ReadResponseFirst
	ReadResponseMiddle
	ReadResponseLast
	ReadResponseOnly
	Ack
	AtomicAck
	CompareSwap
	FetchAdd
	_ // RESYNC, of the reliable datagram service
	SendLastInvalidate
	SendOnlyInvalidate
)

// Headers is a set of extended transport headers.
type Headers uint8

// The extended headers, in the order in which they follow the BTH.
const (
	HasDETH Headers = 1 << iota
	HasXRCETH
	HasRETH
	HasAtomicETH
	HasAETH
	HasAtomicAckETH
	HasImm
	HasIETH
)

type trait uint8

const (
	first trait = 1 << iota
	last
	response
	payload
	unreliable // UC has it too
	datagram   // UD has it too

	only = first | last
)

const operationMask = 0x1f

var operations = [operationMask + 1]struct {
	name    string
	headers Headers
	traits  trait
}{
	SendFirst:          {"SEND_FIRST", 0, first | payload | unreliable},
	SendMiddle:         {"SEND_MIDDLE", 0, payload | unreliable},
	SendLast:           {"SEND_LAST", 0, last | payload | unreliable},
	SendLastImm:        {"SEND_LAST_IMM", HasImm, last | payload | unreliable},
	SendOnly:           {"SEND_ONLY", 0, only | payload | unreliable | datagram},
	SendOnlyImm:        {"SEND_ONLY_IMM", HasImm, only | payload | unreliable | datagram},
	WriteFirst:         {"WRITE_FIRST", HasRETH, first | payload | unreliable},
	WriteMiddle:        {"WRITE_MIDDLE", 0, payload | unreliable},
	WriteLast:          {"WRITE_LAST", 0, last | payload | unreliable},
	WriteLastImm:       {"WRITE_LAST_IMM", HasImm, last | payload | unreliable},
	WriteOnly:          {"WRITE_ONLY", HasRETH, only | payload | unreliable},
	WriteOnlyImm:       {"WRITE_ONLY_IMM", HasRETH | HasImm, only | payload | unreliable},
	ReadRequest:        {"READ_REQUEST", HasRETH, only},
	ReadResponseFirst:  {"READ_RESPONSE_FIRST", HasAETH, response | first | payload},
	ReadResponseMiddle: {"READ_RESPONSE_MIDDLE", 0, response | payload},
	ReadResponseLast:   {"READ_RESPONSE_LAST", HasAETH, response | last | payload},
	ReadResponseOnly:   {"READ_RESPONSE_ONLY", HasAETH, response | only | payload},
	Ack:                {"ACK", HasAETH, response | only},
	AtomicAck:          {"ATOMIC_ACK", HasAETH | HasAtomicAckETH, response | only},
	CompareSwap:        {"COMPARE_SWAP", HasAtomicETH, only},
	FetchAdd:           {"FETCH_ADD", HasAtomicETH, only},
	SendLastInvalidate: {"SEND_LAST_INV", HasIETH, last | payload},
	SendOnlyInvalidate: {"SEND_ONLY_INV", HasIETH, only | payload},
}

func (op Operation) is(t trait) bool { return operations[op&operationMask].traits&t != 0 }

// First reports whether the packet begins a message.
func (op Operation) First() bool { return op.is(first) }

// Last reports whether the packet ends a message.
func (op Operation) Last() bool { return op.is(last) }

// IsResponse reports whether a responder sends the packet.
func (op Operation) IsResponse() bool { return op.is(response) }

// HasPayload reports whether the packet may carry data.
func (op Operation) HasPayload() bool { return op.is(payload) }

// String returns a name such as WRITE_FIRST.
func (op Operation) String() string {
	if op > operationMask || operations[op].name == "" {
		return fmt.Sprintf("Operation(%#02x)", uint8(op))
	}
	return operations[op].name
}

// Opcode returns the opcode of an operation in service s.
func (s Service) Opcode(op Operation) Opcode { return Opcode(s) | Opcode(op) }

// String returns RC, UC, UD or XRC.
func (s Service) String() string {
	switch s {
	case RC:
		return "RC"
	case UC:
		return "UC"
	case UD:
		return "UD"
	case XRC:
		return "XRC"
	}
	return fmt.Sprintf("Service(%#02x)", uint8(s))
}

// Service returns the service of any opcode but CNP.
func (o Opcode) Service() Service { return Service(o &^ operationMask) }

// Operation returns the operation of any opcode but CNP.
func (o Opcode) Operation() Operation { return Operation(o & operationMask) }

// Valid reports whether this package knows the layout of o's packets.
func (o Opcode) Valid() bool {
	switch op := o.Operation(); o.Service() {
	case RC, XRC:
		return operations[op].name != ""
	case UC:
		return op.is(unreliable)
	case UD:
		return op.is(datagram)
	}
	return o == CNP
}

// Headers returns the extended headers that follow the BTH.
func (o Opcode) Headers() Headers {
	op := o.Operation()
	h := operations[op].headers
	switch s := o.Service(); {
	case s == UD:
		h |= HasDETH
	case s == XRC && !op.IsResponse():
		h |= HasXRCETH
	}
	return h
}

// String returns a name such as RC_WRITE_FIRST.
func (o Opcode) String() string {
	switch {
	case o == CNP:
		return "CNP"
	case !o.Valid():
		return fmt.Sprintf("Opcode(%#02x)", uint8(o))
	}
	return o.Service().String() + "_" + o.Operation().String()
}

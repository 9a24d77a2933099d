package roce

import "fmt"

// Opcode is the first byte of the base transport header (BTH): a Service and an Operation.
type Opcode uint8

// Service is the transport service that an opcode belongs to.
type Service uint8

// The services that RoCEv2 carries.
const (
	RC  Service = 0x00 // reliable connection
	UC  Service = 0x20 // unreliable connection
	DC  Service = 0x40 // dynamic connection, which is not in the specification: see dc.go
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
	Connect // only DC has it; the specification's RESYNC has this number
	SendLastInvalidate
	SendOnlyInvalidate
)

// The operations that are rxed's own. They have no number in the specification,
// and their opcodes are among those that it leaves to manufacturers.
const (
	MaskedCompareSwap Operation = operationMask + 1 + iota
	MaskedFetchAdd
	Disconnect // only DC has it
)

// ownOpcodes lists the opcodes from firstOwnOpcode on.
var ownOpcodes = [...]struct {
	service   Service
	operation Operation
}{
	{RC, MaskedCompareSwap}, {RC, MaskedFetchAdd}, {XRC, MaskedCompareSwap}, {XRC, MaskedFetchAdd},
	{DC, MaskedCompareSwap}, {DC, MaskedFetchAdd}, {DC, Disconnect},
}

const (
	firstOwnOpcode Opcode = 0xf0
	noOpcode       Opcode = 0xff // for an operation that a service lacks
)

// Headers is a set of the specification's extended transport headers. The DC service
// and masked atomics have further ones, which are not in it.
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
	dynamic    // only DC has it
	masked

	only = first | last
)

const operationMask = 0x1f

var operations = [256]struct {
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
	Connect:            {"CONNECT", 0, only | dynamic},
	Disconnect:         {"DISCONNECT", 0, only | dynamic},
	MaskedCompareSwap:  {"MASKED_COMPARE_SWAP", HasAtomicETH, only | masked},
	MaskedFetchAdd:     {"MASKED_FETCH_ADD", HasAtomicETH, only | masked},
}

func (op Operation) is(t trait) bool { return operations[op].traits&t != 0 }

// First reports whether the packet begins a message.
func (op Operation) First() bool { return op.is(first) }

// Last reports whether the packet ends a message.
func (op Operation) Last() bool { return op.is(last) }

// IsResponse reports whether a responder sends the packet.
func (op Operation) IsResponse() bool { return op.is(response) }

// HasPayload reports whether the packet may carry data.
func (op Operation) HasPayload() bool { return op.is(payload) }

// IsMasked reports whether the packet is a masked atomic, which has a MaskETH.
func (op Operation) IsMasked() bool { return op.is(masked) }

// String returns a name such as WRITE_FIRST.
func (op Operation) String() string {
	if operations[op].name == "" {
		return fmt.Sprintf("Operation(%#02x)", uint8(op))
	}
	return operations[op].name
}

// Opcode returns the opcode of an operation in service s. It is not Valid if s lacks the operation.
func (s Service) Opcode(op Operation) Opcode {
	if op <= operationMask {
		return Opcode(s) | Opcode(op)
	}
	for i, own := range ownOpcodes {
		if own.service == s && own.operation == op {
			return firstOwnOpcode + Opcode(i)
		}
	}
	return noOpcode
}

// String returns RC, UC, UD, XRC or DC.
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
	case DC:
		return "DC"
	}
	return fmt.Sprintf("Service(%#02x)", uint8(s))
}

// opcodes holds what each packet's decoding asks about its opcode, worked out once.
var opcodes = func() (table [256]opcodeInfo) {
	for n := range table {
		o, info := Opcode(n), &table[n]
		info.service, info.operation = Service(o&^operationMask), Operation(o&operationMask)
		if own := int(o) - int(firstOwnOpcode); own >= 0 && own < len(ownOpcodes) {
			info.service, info.operation = ownOpcodes[own].service, ownOpcodes[own].operation
		}
		info.headers = info.service.headers(info.operation)
		if o == CNP || info.service.has(info.operation) {
			info.headersLen = uint8(info.measure())
		}
	}
	return table
}()

type opcodeInfo struct {
	service    Service
	operation  Operation
	headers    Headers
	headersLen uint8 // with the BTH; 0 if the opcode is not Valid
}

func (s Service) has(op Operation) bool {
	switch s {
	case RC, XRC:
		return operations[op].name != "" && !op.is(dynamic)
	case DC:
		return operations[op].name != ""
	case UC:
		return op.is(unreliable)
	case UD:
		return op.is(datagram)
	}
	return false
}

func (s Service) headers(op Operation) Headers {
	h := operations[op].headers
	switch {
	case s == UD:
		h |= HasDETH
	case s == XRC && !op.IsResponse():
		h |= HasXRCETH
	}
	return h
}

// Service returns the service of any opcode but CNP.
func (o Opcode) Service() Service { return opcodes[o].service }

// Operation returns the operation of any opcode but CNP.
func (o Opcode) Operation() Operation { return opcodes[o].operation }

// Valid reports whether this package knows the layout of o's packets.
func (o Opcode) Valid() bool { return opcodes[o].headersLen != 0 }

// Headers returns the extended headers that follow the BTH.
func (o Opcode) Headers() Headers { return opcodes[o].headers }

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

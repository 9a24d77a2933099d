package roce

import "fmt"

// In the dynamically connected (DC) service, one initiator (DCI) talks to any
// number of targets (DCTs), one at a time. It sends a Connect; the target's card
// lends it a responder from a pool; they go on as RC does; and a Disconnect gives
// the responder back. The format is not published. docs/wire.md says which parts
// are as seen from ConnectX cards, and which are rxed's own.

// DCETH is the DC extended header, which follows the BTH.
type DCETH struct {
	Source  QPN    // the DCI in a request, and the responder in a response
	Cookie  uint32 // of unknown meaning; responses repeat it
	Session uint32 // the responder's name for this connection, or NoSession
	Target  QPN    // the DCT
}

// What stands in a Connect for the things that only its answer will tell.
const (
	ConnectQPN QPN    = mask24 // the BTH's DestQP
	NoSession  uint32 = mask24
)

// ConnectETH follows the DCETH of a Connect. The answer is an Ack with the
// syndrome DCConnection, in which only Accepted counts.
type ConnectETH struct {
	AccessKey uint64 // must be the DCT's
	NextPSN   PSN    // with Reconnect
	Reconnect bool
	Accepted  bool
}

// Refusal says why an Ack with the syndrome DCConnection is not Accepted. It
// travels in place of the MSN, and is rxed's own.
type Refusal uint32

// The refusals.
const (
	RefusedBusy      Refusal = iota // no responder is free; try again
	RefusedNoTarget                 // there is no such DCT, or it is draining
	RefusedKey                      // the access key is wrong
	RefusedNoSession                // a request named a connection that has ended
)

var refusalNames = [...]string{"no responder is free", "no such DCT", "wrong access key", "no such session"}

// String describes r in a few words.
func (r Refusal) String() string {
	if r >= Refusal(len(refusalNames)) {
		return fmt.Sprintf("Refusal(%d)", uint32(r))
	}
	return refusalNames[r]
}

// Offsets and values in the DC headers.
const (
	dcethCookie   = 4
	dcethSession  = 8
	dcethTarget   = 12
	dcethLen      = 20
	dcethRequest  = 0x11 // in the first byte
	dcethResponse = 0x10

	connectAccessKey = 8
	connectETHLen    = 16
	connectMark      = 0x20 // in the first byte
	connectReconnect = 0x10

	acceptETHLen = 8
	acceptMark   = 0x10 // in the first byte
)

const dcAck = Opcode(DC) | Opcode(Ack)

func (t *Transport) answersConnect() bool {
	return t.Opcode == dcAck && t.AETH.Syndrome == DCConnection
}

func (t *Transport) accepts() bool { return t.answersConnect() && t.Connect.Accepted }

func (t *Transport) decodeDC(b []byte) []byte {
	t.DC = DCETH{
		Source: QPN(get24(b)), Cookie: be.Uint32(b[dcethCookie:]),
		Session: be.Uint32(b[dcethSession:]), Target: QPN(get24(b[dcethTarget:])),
	}
	b = b[dcethLen:]
	if t.Opcode.Operation() != Connect {
		return b
	}
	t.Connect = ConnectETH{
		Reconnect: b[0]&connectReconnect != 0, NextPSN: PSN(get24(b)), AccessKey: be.Uint64(b[connectAccessKey:]),
	}
	return b[connectETHLen:]
}

func (t *Transport) appendDC(b []byte) []byte {
	op, direction := t.Opcode.Operation(), byte(dcethRequest)
	if op.IsResponse() {
		direction = dcethResponse
	}
	b = be.AppendUint32(append24(b, direction, uint32(t.DC.Source)), t.DC.Cookie)
	b = be.AppendUint32(append24(be.AppendUint32(b, t.DC.Session), 0, uint32(t.DC.Target)), 0)
	if op != Connect {
		return b
	}
	b = append24(b, connectMark|bit(t.Connect.Reconnect, connectReconnect), uint32(t.Connect.NextPSN))
	return be.AppendUint64(be.AppendUint32(b, 0), t.Connect.AccessKey)
}

// decodeAccept reads what follows the AETH of an answer. A refusal has only its ICRC there.
func (h *ConnectETH) decodeAccept(b []byte) []byte {
	if len(b) < acceptETHLen {
		return b
	}
	h.Accepted = true
	return b[acceptETHLen:]
}

func appendAccept(b []byte) []byte { return be.AppendUint64(b, acceptMark<<56) }

package decode

import (
	"errors"
	"fmt"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/mlx5"
)

const cqeKind = "mlx5 CQE"

// Bytes of a CQE that no verb shows. UCX prints the first two as hw_synd.
const (
	cqeHardwareSyndrome = 52
	cqeHardwareType     = 53
	cqeSignature        = 62
)

var syndromeCauses = map[mlx5.Syndrome]string{
	mlx5.SyndromeLocalLength:          "the message is longer than its receive, or than the port allows",
	mlx5.SyndromeLocalQPOperation:     "the WQE is malformed, or wrong for its QP",
	mlx5.SyndromeLocalProtection:      "a local SGE has a wrong lkey, range, access right or protection domain",
	mlx5.SyndromeFlushed:              "the QP was already in the error state; an earlier completion or event has the cause",
	mlx5.SyndromeWindowBind:           "the window, or the region behind it, does not allow this bind",
	mlx5.SyndromeBadResponse:          "the responder sent a packet that the requester did not expect",
	mlx5.SyndromeLocalAccess:          "a WRITE with immediate from the peer named memory that it may not write",
	mlx5.SyndromeRemoteInvalidRequest: "the responder's QP does not allow the operation, its receive is too small, or the MTUs differ",
	mlx5.SyndromeRemoteAccess:         "the rkey is wrong or gone, or does not cover the range or the operation",
	mlx5.SyndromeRemoteOperation:      "the responder could not finish, usually because its receive has a bad SGE",
	mlx5.SyndromeRetryExceeded:        "the peer is gone, unreachable or not ready, or its QP number, PSN or GID is wrong",
	mlx5.SyndromeRNRRetryExceeded:     "the responder posted no receive in time",
	mlx5.SyndromeRemoteAborted:        "the peer gave up the operation",
}

// CQE explains a 64-byte mlx5 CQE.
func CQE(b []byte) Entry {
	e := Entry{Kind: cqeKind, Summary: count(len(b), "byte")}
	if len(b) != mlx5.CQESize {
		e.Problem = fmt.Errorf("a CQE has %d bytes", mlx5.CQESize)
		return e
	}
	var c mlx5.CQE
	c.Decode(b)
	e.explain("opcode", hex32(c.Opcode), c.Opcode.String())
	e.add("owner", c.Owner)
	switch {
	case c.Opcode == mlx5.CQEInvalid:
		e.Summary, e.doubtful = "an empty slot, which the card has not written", c.Format != mlx5.CQEPlain || c.Solicited
		return e
	case c.Format == mlx5.CQECompressed && !c.Opcode.IsError():
		e.Summary, e.doubtful = "a block of compressed CQEs", true
		e.note("its entries make sense only with the title CQE before it, and are not decoded")
		return e
	case c.QPN == 0 && c.Opcode != mlx5.CQEResize:
		e.Problem = errors.New("the QP number is 0, so this is hardly a CQE: are rows missing, or two dumps mixed?")
	}

	request := c.Opcode == mlx5.CQERequest || c.Opcode == mlx5.CQERequestError
	e.Summary = fmt.Sprintf("%v on QP %v, WQE %d", c.Opcode, hex32(c.QPN), c.Counter)
	if request {
		e.Summary += fmt.Sprintf(" (%v)", c.WQEOpcode)
		e.explain("wqe_opcode", hex32(c.WQEOpcode), c.WQEOpcode.String())
	}
	e.add("qpn", hex32(c.QPN))
	e.add("wqe_counter", c.Counter)
	e.add("srqn_uidx", hex32(c.UserIndex))
	if c.Opcode.IsError() {
		e.Summary += ": " + e.addSyndromes(c.Syndrome, c.VendorSyndrome)
		e.add("hw_err_synd", hex32(b[cqeHardwareSyndrome]))
		e.add("hw_synd_type", b[cqeHardwareType]>>4)
	} else {
		e.addCompletion(&c, b, request)
	}
	e.add("signature", hex32(b[cqeSignature]))
	e.doubtful = unusual(&c, b)
	return e
}

// addSyndromes returns the status that the program saw.
func (e *Entry) addSyndromes(s mlx5.Syndrome, vendor mlx5.VendorSyndrome) string {
	status := cq.StatusOf(s)
	meaning := fmt.Sprintf("%v (status %d)", status, status)
	if cause, ok := syndromeCauses[s]; ok {
		e.explain("syndrome", hex32(s), meaning+": "+cause)
	} else {
		e.explain("syndrome", hex32(s), meaning+": libmlx5 knows no such syndrome")
	}
	e.explain("vendor_err_synd", hex32(vendor), vendorMeaning(vendor))
	return meaning
}

func vendorMeaning(v mlx5.VendorSyndrome) string {
	// String gives "0x81 (meaning)", or the number alone.
	if text, number := v.String(), len("0x81"); len(text) > number {
		return text[number+len(" (") : len(text)-len(")")]
	}
	return "no public meaning"
}

func (e *Entry) addCompletion(c *mlx5.CQE, b []byte, request bool) {
	e.add("byte_cnt", c.Len)
	if !request || c.WQEOpcode.Fetches() {
		e.Summary += ", " + count(c.Len, "byte")
	}
	switch c.Opcode {
	case mlx5.CQERecvWriteImm, mlx5.CQERecvSendImm:
		e.explain("imm_inval_pkey", hex32(c.Imm), "immediate data")
	case mlx5.CQERecvSendInvalidate:
		e.explain("imm_inval_pkey", hex32(c.Imm), "the invalidated rkey")
	}
	if !request && c.Format != mlx5.CQEScatter32 {
		e.explain("flags", hex32(c.Network), list(choice{c.Network == mlx5.CQEIPv4, "IPv4 header"}, choice{c.Network == mlx5.CQEIPv6, "IPv6 header"}))
		e.add("rqpn", hex32(c.SrcQP))
	}
	e.add("solicited", c.Solicited)
	e.explain("format", uint8(c.Format), list(
		choice{c.Format == mlx5.CQEScatter32, "the data is in the first 32 bytes"},
		choice{c.Format == mlx5.CQEScatter64, "the data is in the 64 bytes before the CQE"}))
	if c.Format == mlx5.CQEScatter32 {
		e.addBytes("data", b[:min(c.Len, 32)])
	}
	e.add("timestamp", hex64(c.Timestamp))
}

// unusual reports whether a CQE has values that a card seldom writes. The last
// byte of a misread word can pass for almost any opcode.
func unusual(c *mlx5.CQE, b []byte) bool {
	if c.Opcode.IsError() {
		return cq.StatusOf(c.Syndrome) == cq.GeneralError
	}
	// An error CQE has little but zeros where others have a length and a time.
	noLength := c.Len == 0 && zero(b[48:cqeHardwareSyndrome]) && cq.StatusOf(mlx5.Syndrome(b[cqeHardwareSyndrome])) != cq.GeneralError
	return noLength || c.Opcode > mlx5.CQEResize || c.Len > twoGiB || c.Opcode == mlx5.CQERequest && !c.WQEOpcode.Valid()
}

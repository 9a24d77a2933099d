package decode

import (
	"fmt"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/mlx5"
)

// A failure is what an error CQE says about its cause.
type failure struct {
	syndrome mlx5.Syndrome
	vendor   mlx5.VendorSyndrome
	opcode   mlx5.Opcode // of the send WQE; OpNop if it is unknown
}

var syndromeCauses = map[mlx5.Syndrome]string{
	mlx5.SyndromeLocalLength:      "the message is longer than its receive, or than the port allows",
	mlx5.SyndromeLocalQPOperation: "the WQE is malformed, or wrong for its QP",
	mlx5.SyndromeLocalProtection:  "a local SGE has a wrong lkey, range, access right or protection domain",
	mlx5.SyndromeFlushed: "the QP was already in the error state; " +
		"an earlier completion or event has the cause",
	mlx5.SyndromeWindowBind:  "the window, or the region behind it, does not allow this bind",
	mlx5.SyndromeBadResponse: "the responder sent a packet that the requester did not expect",
	mlx5.SyndromeLocalAccess: "a WRITE with immediate from the peer named memory that it may not write",
	mlx5.SyndromeRemoteInvalidRequest: "the responder's QP does not allow the operation, " +
		"its receive is too small, or the MTUs differ",
	mlx5.SyndromeRemoteAccess:    "the rkey is wrong or gone, or does not cover the range or the operation",
	mlx5.SyndromeRemoteOperation: "the responder could not finish, usually because its receive has a bad SGE",
	mlx5.SyndromeRetryExceeded: "the peer is gone, unreachable or not ready, " +
		"or its QP number, PSN or GID is wrong",
	mlx5.SyndromeRNRRetryExceeded: "the responder posted no receive in time",
	mlx5.SyndromeRemoteAborted:    "the peer gave up the operation",
}

// status returns what the program saw.
func (f failure) status() string {
	status := cq.StatusOf(f.syndrome)
	return fmt.Sprintf("%v (status %d)", status, status)
}

// cause returns the likeliest reason, which for some syndromes depends on the vendor's code or on the operation.
func (f failure) cause() string {
	usesNoReceive := f.opcode.HasRemote() && f.opcode != mlx5.OpWriteImm
	switch {
	case f.syndrome == mlx5.SyndromeWindowBind && f.vendor == mlx5.VendorFastRegistration:
		return "the key could not be registered, usually because it was not invalidated after its last use"
	case f.syndrome == mlx5.SyndromeLocalProtection && f.vendor == mlx5.VendorUnreachable:
		return "the lkey may well be good; with GPUDirect, look at the PCIe set-up, such as ACS"
	case f.syndrome == mlx5.SyndromeRemoteOperation && usesNoReceive:
		return "the responder accepted the rkey, but could not access the memory behind it"
	case f.syndrome == mlx5.SyndromeRemoteInvalidRequest && usesNoReceive:
		return "the responder's QP does not allow the operation, an atomic is misaligned, or the MTUs differ"
	}
	if cause, ok := syndromeCauses[f.syndrome]; ok {
		return cause
	}
	return "libmlx5 knows no such syndrome"
}

// addFailure returns the status that the program saw.
func (e *Entry) addFailure(f failure) string {
	e.explain("syndrome", hex32(f.syndrome), f.status()+": "+f.cause())
	e.explain("vendor_err_synd", hex32(f.vendor), vendorMeaning(f.vendor))
	return f.status()
}

func (e *Entry) addHardwareSyndrome(f failure, syndrome, kind uint8) {
	const keyNotFree = 0x08
	notFree := f.vendor == mlx5.VendorFastRegistration && syndrome == keyNotFree
	e.explain("hw_err_synd", hex32(syndrome), list(choice{notFree, "the key was not free"}))
	e.add("hw_synd_type", kind)
}

func vendorMeaning(v mlx5.VendorSyndrome) string {
	// String gives "0x81 (meaning)", or the number alone.
	if text, number := v.String(), len("0x81"); len(text) > number {
		return text[number+len(" (") : len(text)-len(")")]
	}
	return "no public meaning"
}

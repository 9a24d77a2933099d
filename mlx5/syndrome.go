package mlx5

import "fmt"

// Syndrome is the class of an error CQE. The driver maps it to a status.
type Syndrome uint8

// The syndromes.
const (
	SyndromeLocalLength          Syndrome = 0x01
	SyndromeLocalQPOperation     Syndrome = 0x02
	SyndromeLocalProtection      Syndrome = 0x04
	SyndromeFlushed              Syndrome = 0x05
	SyndromeWindowBind           Syndrome = 0x06
	SyndromeBadResponse          Syndrome = 0x10
	SyndromeLocalAccess          Syndrome = 0x11
	SyndromeRemoteInvalidRequest Syndrome = 0x12
	SyndromeRemoteAccess         Syndrome = 0x13
	SyndromeRemoteOperation      Syndrome = 0x14
	SyndromeRetryExceeded        Syndrome = 0x15
	SyndromeRNRRetryExceeded     Syndrome = 0x16
	SyndromeRemoteAborted        Syndrome = 0x22
)

// VendorSyndrome is the card's own code for an error, which programs see as
// vendor_err. The vendor documents almost none; these come from public reports.
type VendorSyndrome uint8

// The vendor syndromes that a ConnectX-5 is known to give.
const (
	VendorRecvKey          VendorSyndrome = 0x32
	VendorNoLocalWrite     VendorSyndrome = 0x33
	VendorUnreachable      VendorSyndrome = 0x51
	VendorUnknownLKey      VendorSyndrome = 0x52
	VendorOutsideRegion    VendorSyndrome = 0x53
	VendorBadSendWQE       VendorSyndrome = 0x68
	VendorFastRegistration VendorSyndrome = 0x78
	VendorRetryExceeded    VendorSyndrome = 0x81
	VendorRNRExceeded      VendorSyndrome = 0x87
	VendorRemoteAccess     VendorSyndrome = 0x88
	VendorRemoteFailure    VendorSyndrome = 0x89
	VendorInvalidRequest   VendorSyndrome = 0x8a
	VendorPageFault        VendorSyndrome = 0x93
	VendorBadRecvWQE       VendorSyndrome = 0xd6
	VendorRecvTooSmall     VendorSyndrome = 0xd7
	VendorFirstFlush       VendorSyndrome = 0xf5
	VendorFlush            VendorSyndrome = 0xf9
)

var vendorMeanings = map[VendorSyndrome]string{
	VendorRecvKey:          "a receive's lkey is unknown, or of another protection domain",
	VendorNoLocalWrite:     "the memory region lacks local write access",
	VendorUnreachable:      "the card could not reach the memory over PCIe; seen with GPU memory",
	VendorUnknownLKey:      "unknown lkey",
	VendorOutsideRegion:    "an SGE lies outside its memory region",
	VendorBadSendWQE:       "malformed send WQE",
	VendorFastRegistration: "a fast registration by UMR failed",
	VendorRetryExceeded:    "the responder never answered",
	VendorRNRExceeded:      "the responder had no receive posted",
	VendorRemoteAccess:     "the responder refused the rkey, its range or its protection domain",
	VendorRemoteFailure:    "the request failed at the responder",
	VendorInvalidRequest:   "the responder found the request invalid",
	VendorPageFault:        "page fault in on-demand memory",
	VendorBadRecvWQE:       "malformed receive WQE",
	VendorRecvTooSmall:     "the message is longer than the receive",
	VendorFirstFlush:       "first flush after the QP was moved to the error state",
	VendorFlush:            "flushed after an earlier error",
}

// String returns the code and, where it is known, its meaning.
func (v VendorSyndrome) String() string {
	if meaning, ok := vendorMeanings[v]; ok {
		return fmt.Sprintf("%#02x (%s)", uint8(v), meaning)
	}
	return fmt.Sprintf("%#02x", uint8(v))
}

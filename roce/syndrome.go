package roce

import (
	"fmt"
	"time"
)

// Syndrome is the verdict in an AETH: an acknowledgement (ACK) with a credit
// count, a receiver-not-ready negative acknowledgement (RNR NAK) with a timer, or
// a NAK with a code.
type Syndrome uint8

// The syndromes that carry no number.
const (
	AckNoCredits       Syndrome = 0x1f // an ACK that imposes no end-to-end flow control
	NakSequence        Syndrome = 0x60
	NakInvalidRequest  Syndrome = 0x61
	NakRemoteAccess    Syndrome = 0x62
	NakRemoteOperation Syndrome = 0x63
	DCConnection       Syndrome = 0x64 // accepts or refuses a DC connection: see ConnectETH
)

const (
	syndromeKind Syndrome = 0x60
	syndromeRNR  Syndrome = 0x20
)

// NakRNR returns the syndrome that asks the requester to wait for t and retry.
func NakRNR(t RNRTimer) Syndrome { return syndromeRNR | Syndrome(t&MaxRNRTimer) }

// IsAck reports whether s is a positive acknowledgement.
func (s Syndrome) IsAck() bool { return s&syndromeKind == 0 }

// RNR returns the timer of a receiver-not-ready NAK.
func (s Syndrome) RNR() (t RNRTimer, ok bool) {
	return RNRTimer(s) & MaxRNRTimer, s&syndromeKind == syndromeRNR
}

// String describes s in a few words.
func (s Syndrome) String() string {
	if t, ok := s.RNR(); ok {
		return fmt.Sprintf("RNR NAK (%v)", t.Duration())
	}
	switch {
	case s.IsAck():
		return "ACK"
	case s == NakSequence:
		return "NAK (sequence error)"
	case s == NakInvalidRequest:
		return "NAK (invalid request)"
	case s == NakRemoteAccess:
		return "NAK (remote access error)"
	case s == NakRemoteOperation:
		return "NAK (remote operational error)"
	}
	return fmt.Sprintf("NAK (reserved syndrome %#02x)", uint8(s))
}

// RNRTimer is the five-bit code for the wait after an RNR NAK.
type RNRTimer uint8

// MaxRNRTimer is the largest code. The longest wait is that of code 0.
const MaxRNRTimer RNRTimer = 31

// Duration returns the wait: 10 µs for code 1, rising to 491.52 ms for code
// 31, and 655.36 ms for code 0.
func (t RNRTimer) Duration() time.Duration {
	const unit = 10 * time.Microsecond
	t &= MaxRNRTimer
	switch {
	case t == 0:
		return unit << 16
	case t == 1:
		return unit
	case t%2 == 0:
		return unit << (t / 2)
	}
	return 3 * unit << (t/2 - 1)
}

// Timeout is the five-bit code for an ACK timeout or a CM timeout.
type Timeout uint8

// MaxTimeout is the largest code.
const MaxTimeout Timeout = 31

// Duration returns 4.096 µs × 2^t. A QP takes code 0 to mean no timeout.
func (t Timeout) Duration() time.Duration { return 4096 * time.Nanosecond << (t & MaxTimeout) }

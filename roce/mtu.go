package roce

import (
	"math/bits"
	"strconv"
)

// MTU is a maximum transfer unit: the most payload that one packet carries, in
// the encoding that verbs and the connection manager (CM) use.
type MTU uint8

// The path MTUs.
const (
	MTU256 MTU = iota + 1
	MTU512
	MTU1024
	MTU2048
	MTU4096
)

// MaxOverhead is the most that headers and the ICRC add to a full payload, in the
// services of the specification.
const MaxOverhead = ipv6Len + udpLen + bthLen + xrcethLen + rethLen + immLen + ICRCLen

// MaxDCOverhead is the same for the DC service, whose header is longer than XRC's.
const MaxDCOverhead = MaxOverhead - xrcethLen + dcethLen

// MTUAtMost returns the largest MTU of at most n bytes. It is not Valid if n
// is under 256.
func MTUAtMost(n int) MTU {
	return min(MTU(bits.Len(uint(max(n, 0))/256)), MTU4096)
}

// Valid reports whether m is one of the five MTUs.
func (m MTU) Valid() bool { return m >= MTU256 && m <= MTU4096 }

// Bytes returns the size of a Valid MTU.
func (m MTU) Bytes() int { return 128 << m }

// String returns the size in bytes.
func (m MTU) String() string {
	if !m.Valid() {
		return "MTU(" + strconv.Itoa(int(m)) + ")"
	}
	return strconv.Itoa(m.Bytes())
}

package roce

const mask24 = 1<<24 - 1

// PSN is a 24-bit packet sequence number. It wraps: compare with Sub, never
// with < or >.
type PSN uint32

// Add returns the PSN n packets after p; n may be negative.
func (p PSN) Add(n int) PSN { return (p + PSN(n)) & mask24 }

// Sub reports how far p is ahead of q; negative means behind.
func (p PSN) Sub(q PSN) int { return int(int32((p-q)<<8) >> 8) }

package nic

import (
	"fmt"
	"unsafe"
)

// The doorbells of a UAR. One arms CQs. The others are for sends, and are called
// BlueFlame registers because a driver may copy a whole small WQE into one. It writes
// their two halves in turn.
const (
	ArmOffset        = 0x20
	BlueFlameOffset  = 0x800
	BlueFlameSize    = 512
	BlueFlamesPerUAR = 2
	LogUARSize       = 12
)

// A UAR is a user access region: a page of the card that a program maps, so that it
// can announce work with no system call.
type UAR struct {
	Resource
	Number uint32

	card       *Card
	pages      [][]byte
	arm, sends *Doorbell
	blueFlames [BlueFlamesPerUAR]*Doorbell
}

// CreateUAR returns a UAR that the program writes through any of pages. They must stay
// mapped for as long as a queue uses one of its doorbells.
func (c *Card) CreateUAR(o *Owner, pages ...[]byte) (*UAR, error) {
	if err := c.checkCreate(o); err != nil {
		return nil, err
	}
	u := &UAR{card: c, pages: pages}
	number, err := c.uars.add(c.Name, u)
	if err != nil {
		return nil, err
	}
	u.Number, u.release = number, func() { c.uars.remove(number) }
	u.init(u, o)
	return u, nil
}

// FindUAR returns o's UAR of a number.
func (c *Card) FindUAR(o *Owner, number uint32) (*UAR, error) { return c.uars.find(o, number) }

func (u *UAR) String() string { return fmt.Sprintf("UAR %d", u.Number) }

// Arm returns the doorbell for CQs.
func (u *UAR) Arm() *Doorbell { return u.doorbell(&u.arm, ArmOffset) }

// BlueFlame returns one of the doorbells for sends.
func (u *UAR) BlueFlame(n int) *Doorbell {
	at := BlueFlameOffset + n*BlueFlameSize
	return u.doorbell(&u.blueFlames[n], at, at+BlueFlameSize/2)
}

// Sends returns all the doorbells for sends as one, for a driver that names only the UAR
// and picks among them itself. A UAR is used either by Sends, or by BlueFlame.
func (u *UAR) Sends() *Doorbell {
	var offsets []int
	for half := range 2 * BlueFlamesPerUAR {
		offsets = append(offsets, BlueFlameOffset+half*BlueFlameSize/2)
	}
	return u.doorbell(&u.sends, offsets...)
}

// doorbell returns *d, which it first makes from the words at offsets if need be.
func (u *UAR) doorbell(d **Doorbell, offsets ...int) *Doorbell {
	if *d != nil {
		return *d
	}
	*d = &Doorbell{card: u.card}
	for _, offset := range offsets {
		for _, page := range u.pages {
			(*d).words = append((*d).words, (*uint64)(unsafe.Pointer(&page[offset])))
		}
	}
	return *d
}

package ibcore

import "cmp"

// Revive lets a device that has failed be opened again. Linux removes such a device and
// adds it anew, so the contexts that were open can still only query and destroy.
func (d *Device) Revive() {
	for _, c := range d.contexts {
		c.owner.Failure = c.Failure()
	}
	d.Card.Revive()
}

// Failure returns why c's device has failed since c was opened, or nil.
func (c *Context) Failure() error { return cmp.Or(c.owner.Failure, c.Device.Failure()) }

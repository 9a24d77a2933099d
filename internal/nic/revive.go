package nic

// Revive brings a card back after Fail, as its driver's reset would, with the port still
// down. Whoever had objects on it must set Owner.Failure first: those stay dead.
func (c *Card) Revive() {
	if c.failure != nil && c.failure.Reason == errFatal {
		c.failure = nil
		c.network.Changed(c)
	}
}

// failureFor returns why the card does no more for o, or nil.
func (c *Card) failureFor(o *Owner) error {
	if o.Failure != nil {
		return o.Failure
	}
	return c.Failure()
}

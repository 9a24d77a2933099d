package firmware

import "github.com/rxed/rxed/internal/nic"

// KernelCapabilities returns what a guest's kernel is told of the queues and keys that
// this package makes. Of DEVX's it lacks DC, on-demand paging and block signatures.
func KernelCapabilities() Capabilities {
	caps := Capabilities{}
	caps.describeQueues(nil)
	caps.describeAtomics()
	caps.DescribeKeys()
	return caps
}

// Events returns the sink for the events of a kind of queue, such as ifc.QueueQP.
func (c *Caller) Events(queue uint8) nic.EventSink { return sinkFor(c.Host.Raise, queue) }

package firmware

import "maps"

// Commands returns a new table of the commands that every kind of driver has.
func Commands() Table {
	all := Table{}
	for _, part := range []Table{
		generalCommands,
		cqCommands,
		qpCommands,
		rmpCommands,
		dctCommands,
		keyCommands,
		psvCommands,
		objectCommands,
	} {
		maps.Copy(all, part)
	}
	return all
}

// DEVXCapabilities returns what a program is told that the card can do.
func DEVXCapabilities() Capabilities {
	caps := Capabilities{}
	caps.describeQueues(nil)
	caps.describeAtomics()
	caps.describeDC()
	caps.describePaging()
	caps.DescribeKeys()
	caps.DescribeSignatures()
	caps.describeObjects()
	return caps
}

package firmware

import (
	"maps"

	"github.com/rxed/rxed/internal/nic"
)

// Commands returns a new table of the commands that every kind of driver has.
func Commands() Table {
	all := Table{}
	for _, part := range []Table{
		generalCommands,
		cqCommands,
		qpCommands,
		rmpCommands,
		keyCommands,
		psvCommands,
		objectCommands,
	} {
		maps.Copy(all, part)
	}
	return all
}

// DEVXCapabilities returns what a program is told that the card can do.
func DEVXCapabilities(card *nic.Card) Capabilities {
	caps := Capabilities{}
	caps.describeQueues(card)
	caps.describeAtomics()
	caps.DescribeKeys()
	caps.DescribeSignatures()
	caps.describeObjects()
	return caps
}

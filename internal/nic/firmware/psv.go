package firmware

import (
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
)

var psvCommands = Table{
	ifc.OpCreatePSV:  {Kind: Create, Out: ifc.CreatePSVOut.Size, Run: createPSVs},
	ifc.OpDestroyPSV: Destructor(ByNumber((*nic.Card).FindPSV)),
}

// createPSVs makes one PSV for a program, whose DEVX handle stands for one object. A
// kernel may ask for several. The command's Object is then the first, and Owner.PSVs has all.
func createPSVs(c *Command) error {
	in, out := ifc.CreatePSVIn, ifc.CreatePSVOut
	indices := []ifc.Field{out.PSV0Index, out.PSV1Index, out.PSV2Index, out.PSV3Index}
	if _, isGuest := c.Host.(PhysicalHost); !isGuest {
		indices = indices[:1]
	}
	if err := CheckRanges(c.In, Range{in.NumPSV, 1, uint64(len(indices))}); err != nil {
		return err
	}
	pd, err := Lookup(c.Caller, (*nic.Card).FindPD, in.PD, c.In)
	if err != nil {
		return err
	}
	made, err := c.Card.CreatePSVs(c.Owner, pd, int(in.NumPSV.Get(c.In)))
	if err != nil {
		return err
	}
	for i, psv := range made {
		indices[i].Set(c.Out, uint64(psv.Number))
	}
	c.Object = made[0]
	return nil
}

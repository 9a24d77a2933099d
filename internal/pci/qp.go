package pci

import (
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/firmware"
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/roce"
)

// rdmaCommands adds what only a kernel does with QPs and CQs to the commands that DEVX has too.
func rdmaCommands() firmware.Table {
	table := firmware.Table{
		ifc.OpCreateQP:      {Kind: firmware.Create, In: ifc.CreateQPIn.Size, Run: on((*guest).createQP)},
		ifc.OpAttachToMCG:   membership((*nic.QP).Attach),
		ifc.OpDetachFromMCG: membership((*nic.QP).Detach),
	}
	// divert has a method run a command in its usual handler's place, where it applies.
	divert := func(op ifc.Opcode, applies func(*guest, *firmware.Command) bool, run method) {
		h, usual := commands[op], commands[op].Run
		h.Run = on(func(g *guest, c *firmware.Command) error {
			if applies(g, c) {
				return run(g, c)
			}
			return usual(c)
		})
		table[op] = h
	}
	divert(ifc.OpRST2INITQP, (*guest).isRegistrar, (*guest).initRegistrar)
	divert(ifc.OpINIT2RTRQP, (*guest).isRegistrar, (*guest).readyRegistrar)
	divert(ifc.OpModifyCQ, (*guest).isResize, (*guest).resizeCQ)
	return table
}

// createQP knows three kinds of QP more than DEVX does. Each is a variant of another.
//
// QP1, the general services interface (GSI), is a UD QP that takes the datagrams of the
// guest's connection manager. It has an ordinary number, but is 1 to its peers.
//
// The UMR QP is an RC QP with no peer. Its WQEs fill in the keys of programs' regions,
// which is quicker than a command.
//
// XRC has one kind of QP that only sends, and one that only receives.
func (g *guest) createQP(c *firmware.Command) error {
	f, qpc := ifc.QPC, ifc.CreateQPIn.QPC.Bytes(c.In)
	service := ifc.ServiceType(f.ST.Get(qpc))
	switch service {
	case ifc.ServiceQP1:
		if g.GSI != nil {
			return nic.ErrInUse.Because("QP %v is the port's QP1 already", g.GSI.Number)
		}
		f.ST.Set(qpc, uint64(ifc.ServiceUD))
	case ifc.ServiceUMR:
		pd, err := g.pdOrNone(f.PD, qpc)
		if err != nil {
			return err
		}
		fill(qpc, []setting{{f.ST, uint64(ifc.ServiceRC)}, {f.PD, uint64(pd.Number)}})
	case ifc.ServiceXRC:
		if f.NoSQ.IsSet(qpc) {
			return g.createXRCTarget(c, qpc)
		}
		fill(qpc, []setting{{f.ST, uint64(ifc.ServiceRC)}, {f.RQType, uint64(ifc.RQNone)}})
	}
	context, _, err := c.QPContext()
	if err != nil {
		return err
	}
	if service == ifc.ServiceXRC {
		context.Type = qp.XRCSend
	}
	context.PrivilegedUMR = service == ifc.ServiceUMR
	q, err := g.CreateQP(c.Owner, context)
	if err != nil {
		return err
	}
	q.Polled = true // no doorbell follows a receive, so those of a failed QP must be looked for
	switch service {
	case ifc.ServiceQP1:
		g.GSI = q.QP
	case ifc.ServiceUMR:
		g.registrars[q] = true
	}
	c.Created(q, uint32(q.Number))
	return nil
}

func (g *guest) isRegistrar(c *firmware.Command) bool { return g.registrars[c.Object.(*nic.QP)] }

// initRegistrar gives a UMR QP its protection domain, which Linux leaves out of CREATE_QP.
func (g *guest) initRegistrar(c *firmware.Command) error {
	q := c.Object.(*nic.QP)
	pd, err := g.pdOrNone(ifc.QPC.PD, ifc.ModifyQPIn.QPC.Bytes(c.In))
	if err == nil {
		err = q.Modify(qp.Init, &qp.Attr{}, 0)
	}
	if err == nil {
		q.PD = pd.Number
	}
	return err
}

// readyRegistrar needs no address.
func (g *guest) readyRegistrar(c *firmware.Command) error {
	return c.Object.(*nic.QP).Modify(qp.RTR, &qp.Attr{PathMTU: roce.MTU256}, qp.AttrPathMTU)
}

func membership(change func(*nic.QP, roce.GID) error) firmware.Handler {
	return firmware.Handler{
		Kind: firmware.Modify, In: ifc.MulticastIn.Size, Find: commands[ifc.OpQueryQP].Find,
		Run: func(c *firmware.Command) error {
			return change(c.Object.(*nic.QP), roce.GID(ifc.MulticastIn.MulticastGID.Bytes(c.In)))
		},
	}
}

func (g *guest) isResize(c *firmware.Command) bool { return ifc.In.OpMod.Get(c.In) == 1 }

// resizeCQ moves a CQ to other pages.
func (g *guest) resizeCQ(c *firmware.Command) error {
	f, cq, cqc := ifc.CQC, c.Object.(*nic.CQ), ifc.ModifyCQIn.CQC.Bytes(c.In)
	err := firmware.CheckRanges(cqc,
		firmware.Range{Field: f.CQESz, Most: 1}, firmware.Range{Field: f.LogCQSize, Most: log2(nic.MaxCQEs)})
	if err != nil {
		return err
	}
	shape := mlx5.NewRing(1<<f.LogCQSize.Get(cqc), mlx5.CQESize<<f.CQESz.Get(cqc))
	pages := pagesOf(ifc.ModifyCQIn.PAS.Bytes(c.In), shape.Size(), f.LogPageSize.Get(cqc), f.PageOffset.Get(cqc))
	place, err := g.Locate(pages, noRecord)
	if err == nil {
		err = g.recharge(cq, costOf(c.In))
	}
	if err == nil {
		err = cq.Resize(place.Buffer, shape)
	}
	if err == nil {
		cq.Space = place.Space
	}
	return err
}

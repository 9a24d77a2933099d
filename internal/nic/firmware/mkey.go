package firmware

import (
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
	"github.com/rxed/rxed/internal/nic/mem"
	"github.com/rxed/rxed/internal/nic/mkey"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/mlx5"
)

var (
	findMKey    = ByNumber((*nic.Card).FindMKey)
	keyCommands = Table{
		ifc.OpCreateMKey:  {Kind: Create, In: ifc.CreateMKeyIn.Size, Run: createMKey},
		ifc.OpQueryMKey:   {Kind: Query, Out: ifc.QueryMKeyOut.MKC.End(), Find: findMKey, Run: queryMKey},
		ifc.OpDestroyMKey: Destructor(findMKey),
	}
)

// A PhysicalHost is a Host that is a kernel, and so may name memory by physical addresses.
type PhysicalHost interface {
	Memory() mem.Space
}

var keyKinds = map[ifc.AccessMode]mkey.Kind{
	ifc.ModePhysical: mkey.Physical, ifc.ModeMTT: mkey.Pages, ifc.ModeKLM: mkey.List, ifc.ModeKSM: mkey.FixedList,
}

var keyRights = [...]struct {
	field ifc.Field
	right mlx5.UMRAccess
}{
	{ifc.MKC.LR, mlx5.UMRLocalRead}, {ifc.MKC.LW, mlx5.UMRLocalWrite},
	{ifc.MKC.RR, mlx5.UMRRemoteRead}, {ifc.MKC.RW, mlx5.UMRRemoteWrite}, {ifc.MKC.A, mlx5.UMRAtomic},
}

func createMKey(c *Command) error {
	f, mkc := ifc.MKC, ifc.CreateMKeyIn.MKC.Bytes(c.In)
	kind, known := keyKinds[ifc.AccessModeOf(mkc)]
	switch {
	case !known:
		return ErrUnsupported.Because("mkc.access_mode is %d, and rxed has only modes 0 to 3", ifc.AccessModeOf(mkc))
	case f.CryptoEn.IsSet(mkc):
		return ErrUnsupported.Because("%v is set, but rxed has no encryption", f.CryptoEn)
	}
	pd, err := Lookup(c.Caller, (*nic.Card).FindPD, f.PD, mkc)
	if err != nil {
		return err
	}
	d := mkey.Definition{
		Kind: kind, KeyContext: keyContextOf(mkc), AllowsUMR: f.UMREn.IsSet(mkc), HasBSF: f.BSFOctwordSize.IsSet(mkc),
		Room: f.TranslationsOctwordSize.Get(mkc) * mlx5.SegmentSize,
	}
	needs, err := c.locateKey(&d)
	if err != nil {
		return err
	}
	k, err := c.Card.DefineMKey(c.Owner, pd, d)
	if err != nil {
		return err
	}
	k.Need(needs...)
	c.Created(k, mkey.Index(k.Key()))
	return nil
}

func keyContextOf(mkc []byte) mlx5.KeyContext {
	f := ifc.MKC
	context := mlx5.KeyContext{
		Start: f.StartAddr.Get(mkc), Len: f.Len.Get(mkc), Length64: f.Length64.IsSet(mkc), QPN: f.QPN.Get32(mkc),
		Free: f.Free.IsSet(mkc), Tag: uint8(f.Tag.Get(mkc)), LogPageSize: uint8(f.LogPageSize.Get(mkc)),
		RemoteInvalidate: f.EnRinval.IsSet(mkc), Signatures: f.BSFEn.IsSet(mkc),
		SignatureErrors: uint8(f.ExpectedSigerrCount.Get(mkc)),
	}
	for _, r := range keyRights {
		if r.field.IsSet(mkc) {
			context.Access |= r.right
		}
	}
	return context
}

// locateKey completes d with what lies behind the key, and returns the objects that hold that.
func (c *Command) locateKey(d *mkey.Definition) (needs []nic.Object, err error) {
	in := ifc.CreateMKeyIn
	kernel, isKernel := c.Host.(PhysicalHost)
	switch {
	case d.Kind.IsIndirect():
	case d.Kind == mkey.Pages && (!isKernel || in.MKeyUmemValid.IsSet(c.In)):
		return c.locateUmem(d)
	case !isKernel:
		return nil, ErrField.Because("mkc.access_mode is 0, for physical addresses, which only a kernel may use")
	default:
		d.Space = kernel.Memory()
	}
	size, entries := in.TranslationsOctwordActualSize.Get(c.In)*mlx5.SegmentSize, in.Entries.Bytes(c.In)
	if size > uint64(len(entries)) {
		return nil, errInputLength.Because("%v says that there are %d bytes of entries, and the input has %d",
			in.TranslationsOctwordActualSize, size, len(entries))
	}
	d.Entries = entries[:size]
	return nil, nil
}

// locateUmem makes d a region. A card would list the umem's pages, but rxed needs no list.
func (c *Command) locateUmem(d *mkey.Definition) (needs []nic.Object, err error) {
	const writes = mlx5.UMRLocalWrite | mlx5.UMRRemoteWrite | mlx5.UMRAtomic
	in := ifc.CreateMKeyIn
	place, err := c.Host.Locate(Buffer{
		Size: d.Len, Offset: in.MKeyUmemOffset.Get(c.In), Umem: in.MKeyUmemID.Get32(c.In), UmemField: in.MKeyUmemID,
	}, nil)
	if err != nil {
		return nil, err
	}
	if d.Access&writes != 0 {
		if err := place.Space.Check(place.Buffer, d.Len, true); err != nil {
			return nil, ErrField.Because(
				"the key allows writes, but some of its %d bytes of the umem are %v", d.Len, err)
		}
	}
	d.Kind, d.Space, d.Addr = mkey.Region, place.Space, place.Buffer
	return place.Needs, nil
}

func queryMKey(c *Command) error {
	f, mkc, d := ifc.MKC, ifc.QueryMKeyOut.MKC.Bytes(c.Out), c.Object.(*nic.MKey).Definition()
	mode := ifc.ModeMTT // which a key over a umem has too
	for m, kind := range keyKinds {
		if kind == d.Kind {
			mode = m
		}
	}
	fill(mkc, []fieldValue{
		{f.AccessModeLow, uint64(mode)}, {f.PD, uint64(d.PD)}, {f.QPN, uint64(d.QPN)}, {f.Tag, uint64(d.Tag)},
		{f.StartAddr, d.Start}, {f.Len, d.Len}, {f.LogPageSize, uint64(d.LogPageSize)},
		{f.TranslationsOctwordSize, d.Room / mlx5.SegmentSize}, {f.ExpectedSigerrCount, uint64(d.SignatureErrors)},
	})
	f.Free.SetBool(mkc, d.Free)
	f.UMREn.SetBool(mkc, d.AllowsUMR)
	f.Length64.SetBool(mkc, d.Length64)
	f.EnRinval.SetBool(mkc, d.RemoteInvalidate)
	f.BSFEn.SetBool(mkc, d.Signatures)
	if d.HasBSF {
		f.BSFOctwordSize.Set(mkc, mlx5.BSFSize/mlx5.SegmentSize)
	}
	for _, r := range keyRights {
		r.field.SetBool(mkc, d.Access&r.right != 0)
	}
	return nil
}

// DescribeSignatures adds block signatures. CRC-64 is the one kind that rxed lacks.
func (c Capabilities) DescribeSignatures() {
	h := ifc.HCACap
	c.Enable(ifc.CapGeneral, h.SHO, h.SigerrCQE, h.SigerrDomainAndSigType, h.DrainSigerr, h.SigCRC32C, h.SigBlock4048)
}

// DescribeKeys adds what keys and local WQEs can do.
func (c Capabilities) DescribeKeys() {
	const addressBits = 64
	h := ifc.HCACap
	c.Enable(ifc.CapGeneral, h.FixedBufferSize, h.UMRExtendedTranslationOffset, h.Imaicl, h.DMAMMOSQ)
	fill(c.Page(ifc.CapGeneral), []fieldValue{
		{h.LogMaxMKey, log2(mkey.MaxKeys)}, {h.LogMaxMrwSz, addressBits},
		{h.MaxIndirection, mkey.MaxIndirection}, {h.LogMaxKLMListSize, mkey.LogMaxListEntries},
		{h.LogDMAMMOMaxSize, log2(transport.MaxMemcpy)},
	})
}

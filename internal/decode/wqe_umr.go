package decode

import (
	"fmt"
	"slices"

	"github.com/rxed/rxed/mlx5"
)

func accessWords(a mlx5.UMRAccess) string {
	return list(
		choice{a&mlx5.UMRLocalRead != 0, "local read"}, choice{a&mlx5.UMRLocalWrite != 0, "local write"},
		choice{a&mlx5.UMRRemoteRead != 0, "remote read"}, choice{a&mlx5.UMRRemoteWrite != 0, "remote write"},
		choice{a&mlx5.UMRAtomic != 0, "atomic"})
}

func (e *Entry) addUMR(w *mlx5.SendWQE) {
	// A bind always sets where the window starts. A list of one entry for an indirect key does not.
	if w.UMR.Free || w.UMR.Region.Len != 0 && w.Change.Mask&mlx5.KeyStart != 0 {
		e.addWindow(&w.UMR)
	} else {
		e.addKeyChange(&w.Change)
	}
}

func (e *Entry) addWindow(u *mlx5.UMR) {
	e.add("umr.check_free", u.CheckFree)
	e.add("umr.check_qpn", u.CheckQPN)
	e.add("mkey.free", u.Free)
	e.explain("mkey.qpn", hex32(u.QPN), list(choice{u.QPN == mlx5.AnyQP, "any QP"}))
	e.add("mkey.tag", hex32(u.Tag))
	if u.Free {
		e.Summary += ", invalidate"
		return
	}
	e.Summary += ", bind " + count(u.Len, "byte")
	e.explain("mkey.access_flags", hex32(u.Access), accessWords(u.Access))
	e.add("mkey.start_addr", hex64(u.Start))
	e.add("mkey.len", hex64(u.Len))
	e.addPointer("klm", u.Region)
}

func (e *Entry) addKeyChange(c *mlx5.KeyChange) {
	switch {
	case c.Mask&mlx5.KeyFree != 0 && c.Context.Free:
		e.Summary += ", invalidate"
	case c.Mask&mlx5.KeyLen != 0:
		e.Summary += ", register " + count(c.Context.Len, "byte")
	default:
		e.Summary += ", change a key"
	}
	e.explain("umr.flags", hex32(c.Flags), list(
		choice{c.Flags&mlx5.UMRInline != 0, "inline"}, choice{c.Flags&mlx5.UMRCheckFree != 0, "fail unless free"},
		choice{c.Flags&mlx5.UMRCheckInUse != 0, "fail if free"}, choice{c.Flags&mlx5.UMROffset != 0, "at an offset"},
		choice{c.Flags&mlx5.UMRCheckQPN != 0, "check the QP"}))
	e.explain("umr.mkey_mask", hex64(c.Mask), "only the fields that it names are shown")
	e.addKeyContext(&c.Context, c.Mask)
	if c.Flags&mlx5.UMROffset != 0 {
		e.explain("umr.translation_offset", hex64(c.Offset), "in bytes")
	}
	e.addKeyList(c)
	if c.BSF != nil {
		e.addBSF(c.BSF)
	}
}

func (e *Entry) addKeyContext(k *mlx5.KeyContext, mask mlx5.KeyMask) {
	if changed := mask.Access(); changed != 0 {
		e.explain("mkey.access_flags", hex32(k.Access&changed), accessWords(k.Access&changed))
	}
	for _, f := range []struct {
		bit   mlx5.KeyMask
		name  string
		value any
	}{
		{mlx5.KeyFree, "free", k.Free},
		{mlx5.KeyQPN, "qpn", hex32(k.QPN)},
		{mlx5.KeyTag, "tag", hex32(k.Tag)},
		{mlx5.KeyPD, "pd", hex32(k.PD)},
		{mlx5.KeyRemoteInvalidate, "en_rinval", k.RemoteInvalidate},
		{mlx5.KeySignatures, "bsf_en", k.Signatures},
		{mlx5.KeySignatureErrors, "sig_err_cnt", k.SignatureErrors},
		{mlx5.KeyStart, "start_addr", hex64(k.Start)},
		{mlx5.KeyLen, "len", hex64(k.Len)},
		{mlx5.KeyPageSize, "log_page_size", k.LogPageSize},
	} {
		if mask&f.bit != 0 {
			e.add("mkey."+f.name, f.value)
		}
	}
}

func (e *Entry) addKeyList(c *mlx5.KeyChange) {
	switch {
	case c.List.Len == 0: // the key keeps its list
	case c.List.Inline == nil:
		e.addPointer("list", c.List)
	case c.Context.LogPageSize != 0: // only the key knows for sure, but drivers give no page size with KLMs
		pages := mlx5.DecodeMTTs(nil, c.List.Inline)
		for len(pages) > 0 && pages[len(pages)-1] == 0 {
			pages = pages[:len(pages)-1]
		}
		for i, page := range pages {
			e.add(fmt.Sprintf("mtt[%d]", i), hex64(page))
		}
	default:
		e.addKLMs(c.List.Inline)
	}
}

func (e *Entry) addKLMs(b []byte) {
	var l mlx5.KLMList
	if err := l.Decode(b); err != nil {
		e.Problem = err
	}
	if l.Interleaved {
		e.explain("repeat_count", l.Rounds, "the entries are interleaved")
	}
	for i, klm := range l.Entries {
		name := fmt.Sprintf("klm[%d]", i)
		e.addPointer(name, mlx5.Data{Len: klm.Len, LKey: klm.Key, Addr: klm.Addr})
		if l.Interleaved {
			e.add(name+".stride", klm.Stride)
		}
	}
}

var signatureNames = [...]string{
	mlx5.SignatureNone: "none", mlx5.SignatureDIFCRC: "T10-DIF with a CRC",
	mlx5.SignatureDIFChecksum: "T10-DIF with an IP checksum",
	mlx5.SignatureCRC32:       "CRC32", mlx5.SignatureCRC32C: "CRC32C",
}

func (e *Entry) addBSF(b []byte) {
	var f mlx5.BSF
	if err := f.Decode(b); err != nil {
		e.note("its BSF is not decoded, because %v", err)
		for i, segment := range slices.Collect(slices.Chunk(b, mlx5.SegmentSize)) {
			e.add(fmt.Sprintf("bsf[%d]", i), wordsOf(segment))
		}
		return
	}
	e.Summary += ", with signatures"
	e.add("bsf.check_byte_mask", hex32(f.CheckMask))
	e.add("bsf.copy_byte_mask", hex32(f.CopyMask))
	e.addDomain("bsf.mem", &f.Memory)
	e.addDomain("bsf.wire", &f.Wire)
}

func (e *Entry) addDomain(name string, d *mlx5.SignatureDomain) {
	e.add(name+".sig_type", signatureNames[d.Type])
	if d.Type == mlx5.SignatureNone {
		return
	}
	e.add(name+".block_size", d.BlockSize)
	e.add(name+".psv", hex32(d.PSV))
	e.add(name+".seed_ones", d.SeedOnes)
	if d.Type.IsDIF() {
		e.explain(name+".app_tag", hex32(d.AppTag), list(
			choice{d.AppEscape, "0xffff escapes the check"}, choice{d.AppRefEscape, "two tags of all ones escape it"}))
		e.explain(name+".ref_tag", hex32(d.RefTag), list(choice{d.Remap, "counts blocks"}))
	}
}

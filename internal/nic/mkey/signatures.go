package mkey

import (
	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/signature"
	"github.com/rxed/rxed/mlx5"
)

var errPSV = &diag.Reason{Name: "psv_unknown"}

// A psv is a protection signature value: where one domain of a key keeps the seed of its
// sums, and its tags. A SET_PSV WQE stores those.
type psv struct {
	pd    PD
	value mlx5.SetPSV
	isSet bool
}

// lastPSV is the greatest index of a PSV, which has 24 bits.
const lastPSV = 1<<24 - 1

// AddPSVs makes n PSVs, and returns their indices. Those count up from 1, and skip any in use.
func (t *Table) AddPSVs(pd PD, n int) (indices []uint32, err error) {
	if len(t.psvs)+n > lastPSV {
		return nil, errTooManyKeys.Because("the device has %d PSVs, and its limit is %d", len(t.psvs), lastPSV)
	}
	for len(indices) < n {
		t.latestPSV = t.latestPSV%lastPSV + 1
		if t.psvs[t.latestPSV] == nil {
			t.psvs[t.latestPSV], indices = &psv{pd: pd}, append(indices, t.latestPSV)
		}
	}
	return indices, nil
}

// RemovePSV frees a PSV. Keys that use it keep its last value.
func (t *Table) RemovePSV(index uint32) { delete(t.psvs, index) }

func (t *Table) findPSV(index uint32, pd PD) (*psv, *diag.Failure) {
	p := t.psvs[index]
	if p == nil || p.pd != pd {
		return nil, errPSV.Because("protection domain %d has no PSV %#x", pd, index)
	}
	return p, nil
}

// SetPSV executes a SET_PSV WQE.
func (t *Table) SetPSV(value mlx5.SetPSV, by User) *diag.Failure {
	p, failure := t.findPSV(value.Index, by.PD)
	if failure == nil {
		p.value, p.isSet = value, true
	}
	return failure
}

// UsesPSV reports whether the signatures of lkey depend on a PSV.
func (t *Table) UsesPSV(lkey, index uint32) bool {
	k, p := t.slot(lkey), t.psvs[index]
	return k != nil && p != nil && k.HasSignatures() && (k.defined.format.psvs[0] == p || k.defined.format.psvs[1] == p)
}

// signing is the state of a key's block signatures.
type signing struct {
	format *blockFormat // nil until a UMR has brought a BSF
	errors uint8        // how many have been reported, modulo 2
}

// blockFormat is a byte stream format (BSF) that is ready for use.
type blockFormat struct {
	stream *signature.Stream
	psvs   [2]*psv // nil for a domain without signatures
}

// decodeBSF returns the format that a UMR brings, or nil if it has none.
func (t *Table) decodeBSF(k *Key, b []byte, pd PD) (*blockFormat, *diag.Failure) {
	if len(b) == 0 {
		return nil, nil
	}
	if !k.defined.hasBSF {
		return nil, ErrContext.Because("there is a BSF, but the key was created with no room for block signatures")
	}
	var bsf mlx5.BSF
	if err := bsf.Decode(b); err != nil {
		return nil, ErrContext.Because("%v", err)
	}
	format := &blockFormat{stream: signature.NewStream(&bsf)}
	for i, domain := range [...]*mlx5.SignatureDomain{&bsf.Memory, &bsf.Wire} {
		if domain.Type == mlx5.SignatureNone {
			continue
		}
		p, failure := t.findPSV(domain.PSV, pd)
		if failure != nil {
			return nil, failure
		}
		format.psvs[i] = p
	}
	return format, nil
}

// restart follows a UMR, which may have brought a new format.
func (s *signing) restart(format *blockFormat) {
	if format != nil {
		s.format = format
	} else if s.format != nil {
		s.format.stream.Reset()
	}
}

// signatures returns the key's stream, or nil if it has no block signatures now.
func (d *definedKey) signatures() *signature.Stream {
	if !d.context.Signatures || d.format == nil {
		return nil
	}
	return d.format.stream
}

// HasSignatures reports whether k's bytes on the wire may differ from those in memory.
func (k *Key) HasSignatures() bool { return k.defined != nil && k.defined.signatures() != nil }

// Signatures returns what converts the bytes of a key that HasSignatures.
func (k *Key) Signatures() *signature.Stream {
	format := k.defined.format
	for _, p := range format.psvs {
		if p != nil && p.isSet {
			format.stream.Seed(p.value)
		}
	}
	return format.stream
}

// NoteBadSignature reports whether the driver is to be told of a mismatch. It is told
// of one only, until a UMR says how many errors it expects next. So a block that is
// sent again is not reported twice.
func (k *Key) NoteBadSignature() (isNews bool) {
	d := k.defined
	isNews = d.errors != d.context.SignatureErrors
	d.errors = d.context.SignatureErrors
	return isNews
}

package ifc

// MKC is the context of a memory key.
var MKC = define[struct {
	Struct `ifc:"mkc,0x200"`

	Free                    Field `ifc:"free,0x1,1"` // not usable until a UMR fills it
	AccessModeHigh          Field `ifc:"access_mode_4_2,0x3,3"`
	RelaxedOrderingWrite    Field `ifc:"relaxed_ordering_write,0xd,1"`
	UMREn                   Field `ifc:"umr_en,0x10,1"`          // UMR WQEs may change it
	A                       Field `ifc:"a,0x11,1"`               // remote atomics
	RW                      Field `ifc:"rw,0x12,1"`              // remote writes
	RR                      Field `ifc:"rr,0x13,1"`              // remote reads
	LW                      Field `ifc:"lw,0x14,1"`              // local writes
	LR                      Field `ifc:"lr,0x15,1"`              // local reads
	AccessModeLow           Field `ifc:"access_mode_1_0,0x16,2"` // see AccessModeOf
	QPN                     Field `ifc:"qpn,0x20,24"`
	Tag                     Field `ifc:"mkey_7_0,0x38,8"` // the key's low byte
	Length64                Field `ifc:"length64,0x60,1"` // it covers all addresses
	BSFEn                   Field `ifc:"bsf_en,0x61,1"`   // block signatures
	ExpectedSigerrCount     Field `ifc:"expected_sigerr_count,0x65,1"`
	EnRinval                Field `ifc:"en_rinval,0x67,1"` // a SEND may invalidate it
	PD                      Field `ifc:"pd,0x68,24"`
	StartAddr               Field `ifc:"start_addr,0x80,64"`
	Len                     Field `ifc:"len,0xc0,64"`
	BSFOctwordSize          Field `ifc:"bsf_octword_size,0x100,32"`
	TranslationsOctwordSize Field `ifc:"translations_octword_size,0x1a0,32"` // room for entries, in units of 16 bytes
	RelaxedOrderingRead     Field `ifc:"relaxed_ordering_read,0x1d9,1"`
	LogPageSize             Field `ifc:"log_page_size,0x1db,5"` // or of a KSM entry
	CryptoEn                Field `ifc:"crypto_en,0x1e3,2" from:"libmlx5"`
}]()

// CreateMKeyIn is the input of CREATE_MKEY. The output has the key's index: all of it but the tag.
var CreateMKeyIn = define[struct {
	Struct `ifc:"create_mkey_in,0x880"`

	PGAccess                      Field `ifc:"pg_access,0x60,1"`
	MKeyUmemValid                 Field `ifc:"mkey_umem_valid,0x61,1"`
	MKC                           Field `ifc:"memory_key_mkey_entry,0x80,0x200"`
	TranslationsOctwordActualSize Field `ifc:"translations_octword_actual_size,0x300,32"`
	MKeyUmemID                    Field `ifc:"mkey_umem_id,0x320,32" from:"ucx"`
	MKeyUmemOffset                Field `ifc:"mkey_umem_offset,0x340,64" from:"ucx"`
	Entries                       Field `ifc:"klm_pas_mtt,0x880,32,array"` // KLMs of 16 bytes, or page addresses of 8
}]()

// QueryMKeyOut answers QUERY_MKEY.
var QueryMKeyOut = define[struct {
	Struct `ifc:"query_mkey_out,0x980"`

	MKC Field `ifc:"memory_key_mkey_entry,0x80,0x200"`
}]()

// KLM is one entry of an indirect key: a range of another key. A KSM entry is the same, and its count is unused.
var KLM = define[struct {
	Struct `ifc:"klm,0x80" from:"ucx"`

	ByteCount Field `ifc:"byte_count,0x0,32"`
	MKey      Field `ifc:"mkey,0x20,32"`
	Address   Field `ifc:"address,0x40,64"`
}]()

// CreatePSVIn is the input of CREATE_PSV. A protection signature value holds the running state of a block signature.
var CreatePSVIn = define[struct {
	Struct `ifc:"create_psv_in,0x80"`

	NumPSV Field `ifc:"num_psv,0x40,4"`
	PD     Field `ifc:"pd,0x48,24"`
}]()

// CreatePSVOut is its output.
var CreatePSVOut = define[struct {
	Struct `ifc:"create_psv_out,0x100"`

	PSV0Index Field `ifc:"psv0_index,0x88,24"`
	PSV1Index Field `ifc:"psv1_index,0xa8,24"`
	PSV2Index Field `ifc:"psv2_index,0xc8,24"`
	PSV3Index Field `ifc:"psv3_index,0xe8,24"`
}]()

package decode

// linkType is a LINKTYPE_ number of tcpdump.org.
type linkType uint16

const (
	linkNull     linkType = 0
	linkEthernet linkType = 1
	linkRawOld   linkType = 12 // DLT_RAW, which some writers store as it is
	linkRaw      linkType = 101
	linkLoop     linkType = 108
	linkCooked   linkType = 113
	linkIPv4     linkType = 228
	linkIPv6     linkType = 229
	linkCooked2  linkType = 276
)

const (
	etherTypeIPv4    = 0x0800
	etherTypeVLAN    = 0x8100
	etherTypeIPv6    = 0x86dd
	etherTypeQinQ    = 0x88a8
	etherTypeRoCEv1  = 0x8915
	etherTypeOldQinQ = 0x9100

	bareIP = -1
)

// linkHeaders gives each header's size, and where its EtherType is.
var linkHeaders = map[linkType]struct{ size, etherType int }{
	linkEthernet: {14, 12},
	linkCooked:   {16, 14},
	linkCooked2:  {20, 0},
	linkNull:     {4, bareIP},
	linkLoop:     {4, bareIP},
	linkRaw:      {0, bareIP},
	linkRawOld:   {0, bareIP},
	linkIPv4:     {0, bareIP},
	linkIPv6:     {0, bareIP},
}

// ip returns the IP packet in a frame, or else why the frame is skipped.
func (f *frame) ip() ([]byte, skipReason) {
	h, ok := linkHeaders[f.link]
	switch {
	case !ok:
		return nil, skipLink
	case len(f.data) < h.size:
		return nil, skipOther
	case h.etherType == bareIP:
		return f.data[h.size:], notSkipped
	}
	const tagLen = 4
	kind, b := be.Uint16(f.data[h.etherType:]), f.data[h.size:]
	for (kind == etherTypeVLAN || kind == etherTypeQinQ || kind == etherTypeOldQinQ) && len(b) >= tagLen {
		kind, b = be.Uint16(b[2:]), b[tagLen:]
	}
	switch kind {
	case etherTypeIPv4, etherTypeIPv6:
		return b, notSkipped
	case etherTypeRoCEv1:
		return nil, skipRoCEv1
	}
	return nil, skipOther
}

package decode

// Headers explains an IP packet that is known to be sound. Unless it is a CM
// message, it may have been cut anywhere after its headers.
func Headers(ip []byte) Entry {
	e := Entry{Kind: "RoCEv2 packet"}
	var p packet
	if p.read(ip) != notSkipped {
		e.Summary = Packet(ip)
		return e
	}
	p.truncated, p.icrcOK = false, true
	e.Summary = p.transport()
	for _, f := range p.object() {
		if f.Name != "retransmission" && f.Name != "icrc_ok" { // one packet's headers cannot tell
			e.Fields = append(e.Fields, f)
		}
	}
	return e
}

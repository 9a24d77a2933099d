package decode

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/rxed/rxed/mlx5"
)

// UCX reads CQEs itself. After the syndromes it prints the WQE that failed, in words:
//
//	DCI QP 0x1ca1 wqe[6]: RDMA_READ s-- [rqpn 0x20fc rlid 93] [rva 0x7f00 rkey 0x6029] [va 0x7e00 len 632 lkey 0x41e6]

var (
	ucxQueue   = pattern(`\b(?:(RC|UD|DCI|SRQ) )?QP 0x([[:xdigit:]]{1,6}) wqe\[(\d{1,5})\]`)
	ucxOpcode  = pattern(`(?:wqe\[\d+\]: |opcode )([A-Z_]+)(?: ([s-])([f-])([e-]))?`)
	ucxSegment = pattern(`\[(?:rqpn ` + hexNumber + `|rva ` + hexNumber + ` rkey ` + hexNumber +
		`|va ` + hexNumber + ` len (\d{1,10}) lkey ` + hexNumber + `|inl len (\d{1,10}))`)
	// linuxQueue is in the title of an Ethernet queue's error.
	linuxQueue = pattern(`\bs?qn 0x([[:xdigit:]]{1,6})\b`)
)

var ucxOpcodes = map[string]mlx5.Opcode{
	"NOP": mlx5.OpNop, "SEND": mlx5.OpSend, "SEND_IMM": mlx5.OpSendImm, "RDMA_WRITE": mlx5.OpWrite,
	"RDMA_READ": mlx5.OpRead, "CSWAP": mlx5.OpCompareSwap, "FETCH_ADD": mlx5.OpFetchAdd,
	"MASKED_CSWAP": mlx5.OpMaskedCompareSwap, "MASKED_FETCH_ADD": mlx5.OpMaskedFetchAdd, "MMO": mlx5.OpMMO,
}

func explainSyndromes(m []string, text string) Entry {
	e := Entry{Kind: cqeKind}
	f := failure{syndrome: mlx5.Syndrome(number(m[1], 16)), vendor: mlx5.VendorSyndrome(number(m[2], 16))}
	// Old versions name the QP first, and newer ones on the next line.
	before, after, _ := strings.Cut(text, m[0])
	if !strings.Contains(before, " on QP ") {
		text = after
	}
	wqe, opcode := ucxWQE(text)
	f.opcode, e.wqe = opcode, wqe
	if q := ucxQueue.FindStringSubmatch(text); q != nil {
		qpn, counter := number(q[2], 16), uint32(number(q[3], 10))
		e.Summary = fmt.Sprintf("error on QP %v, WQE %d%s: ", qpn, counter,
			list(choice{wqe != nil, fmt.Sprintf(" (%v)", opcode)}))
		e.add("qpn", qpn)
		e.add("wqe_counter", counter)
	} else if q := linuxQueue.FindStringSubmatch(before); q != nil {
		e.Summary = fmt.Sprintf("error on queue %v: ", number(q[1], 16))
		e.add("qpn", number(q[1], 16))
	}
	e.Summary += e.addFailure(f)
	if m[3] != "" {
		e.addHardwareSyndrome(f, uint8(number(m[4], 10)), uint8(number(m[3], 10)))
	}
	if wqe != nil {
		for _, field := range wqe.Fields {
			if field.Name != "qpn" && field.Name != "wqe_index" {
				e.explain("wqe."+field.Name, field.Value, field.Meaning)
			}
		}
	}
	return e
}

// ucxWQE explains the send WQE that a text describes, if it does.
func ucxWQE(text string) (*Entry, mlx5.Opcode) {
	q := ucxQueue.FindStringSubmatch(text)
	if q == nil {
		return nil, mlx5.OpNop
	}
	for _, op := range ucxOpcode.FindAllStringSubmatch(text, -1) {
		opcode, known := ucxOpcodes[op[1]]
		if !known {
			continue
		}
		qpn, index := number(q[2], 16), uint32(number(q[3], 10))
		e := &Entry{
			Kind: "mlx5 send WQE (" + list(choice{q[1] != "", strings.ToUpper(q[1])},
				choice{true, "from UCX"}) + ")",
			Summary: fmt.Sprintf("%v on QP %v, WQE %d", opcode, qpn, index),
		}
		e.add("wqe_index", index)
		e.explain("opcode", hex32(opcode), opcode.String())
		e.add("qpn", qpn)
		if op[2] != "" {
			e.explain("flags", op[2]+op[3]+op[4],
				list(choice{op[2] != "-", "signaled"}, choice{op[3] != "-", "fence"},
					choice{op[4] != "-", "solicited"}))
			_, segments, _ := strings.Cut(text, op[0])
			e.addUCXSegments(segments)
		}
		return e, opcode
	}
	return nil, mlx5.OpNop
}

func (e *Entry) addUCXSegments(text string) {
	address := func(digits string) uint64 {
		n, _ := strconv.ParseUint(digits, 16, 64)
		return n
	}
	var data []mlx5.Data
	for _, m := range ucxSegment.FindAllStringSubmatch(text, -1) {
		rqpn, rva, rkey, va, length, lkey, inlineLen := m[1], m[2], m[3], m[4], m[5], m[6], m[7]
		switch {
		case rqpn != "" && e.value("rqpn") == nil:
			e.explain("rqpn", number(rqpn, 16)&0xffffff, "the peer's QP or DCT")
		case rva != "" && e.value("raddr") == nil:
			e.addRemote(address(rva), uint32(number(rkey, 16)))
		case va != "":
			d := mlx5.Data{Addr: address(va), Len: uint32(number(length, 10)), LKey: uint32(number(lkey, 16))}
			data = append(data, d)
		case inlineLen != "":
			data = append(data, mlx5.Data{Len: uint32(number(inlineLen, 10)), Inline: []byte{}})
		}
	}
	e.addData(data)
}

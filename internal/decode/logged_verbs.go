package decode

import (
	"fmt"
	"strings"

	"github.com/rxed/rxed/cq"
	"github.com/rxed/rxed/mlx5"
)

// A program that uses verbs never sees the CQE. It has a status and a vendor_err from struct ibv_wc.

// libibverbsWords is where ibv_wc_status_str differs from cq.Status.String.
var libibverbsWords = map[string]cq.Status{
	"work request flushed error":        cq.Flushed,
	"memory management operation error": cq.WindowBindError,
	"memory bind operation error":       cq.WindowBindError,
	"aborted error":                     cq.RemoteAborted,
}

var (
	ncclPeer   = pattern(`from peer ([\w.:%-]+(?:<\d+>)?) with`)
	ncclDevice = pattern(` hca (\w+)`)
	ucxQP      = pattern(`\bqpn? ` + hexNumber)
)

// completion explains a status, and a vendor_err if there are digits for one.
func completion(program string, status int, vendorDigits string, base int) Entry {
	e := Entry{Kind: "work completion (" + program + ")"}
	vendor := number(vendorDigits, base)
	if status <= int(cq.GeneralError) && cq.Status(status).Syndrome() != 0 {
		f := failure{syndrome: cq.Status(status).Syndrome()}
		if vendor <= 0xff {
			f.vendor = mlx5.VendorSyndrome(vendor)
		}
		e.Summary = f.status()
		e.explain("status", status, fmt.Sprintf("%v: %s", cq.Status(status), f.cause()))
	} else {
		e.Summary = fmt.Sprintf("status %d", status)
		e.explain("status", status, "an mlx5 card has no syndrome for it")
	}
	switch {
	case vendor > 0xff:
		e.explain("vendor_err_synd", vendor, "too large to be from an mlx5 card")
	case vendorDigits != "":
		e.explain("vendor_err_synd", vendor, vendorMeaning(mlx5.VendorSyndrome(vendor)))
	}
	return e
}

func explainNCCL(m []string, text string) Entry {
	e := completion("NCCL", int(number(m[1], 10)), m[2], 10)
	if peer := ncclPeer.FindStringSubmatch(text); peer != nil {
		e.add("peer", peer[1])
	}
	if device := ncclDevice.FindStringSubmatch(text); device != nil {
		e.add("hca", device[1])
	}
	if m[2] != "" {
		e.note("NCCL prints vendor_err in decimal: its %s is %v", m[2], number(m[2], 10))
	}
	e.note("its opcode and length mean nothing, since a failed completion does not set them")
	return e
}

func explainPerftest(m []string, _ string) Entry {
	return completion("perftest", int(number(m[1], 10)), m[2], 16)
}

func explainUCXVerbs(m []string, text string) Entry {
	e := completion("UCX", int(statusNamed(m[1])), m[2], 16)
	if qp := ucxQP.FindStringSubmatch(text); qp != nil {
		e.Summary = fmt.Sprintf("error on QP %v: %s", number(qp[1], 16), e.Summary)
		e.add("qpn", number(qp[1], 16))
	}
	return e
}

func statusNamed(words string) cq.Status {
	if status, ok := libibverbsWords[strings.ToLower(words)]; ok {
		return status
	}
	for status := range cq.GeneralError {
		if strings.EqualFold(status.String(), words) {
			return status
		}
	}
	return cq.GeneralError
}

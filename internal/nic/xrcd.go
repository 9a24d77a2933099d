package nic

import (
	"fmt"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic/transport"
	"github.com/rxed/rxed/roce"
)

var (
	errNoDomain     = &diag.Reason{Name: "no_such_xrc_domain", Errno: syscall.EAGAIN}
	errDomainExists = &diag.Reason{Name: "xrc_domain_exists", Errno: syscall.EINVAL}
	errNotInDomain  = &diag.Reason{Name: "qp_not_in_xrc_domain", Errno: syscall.EINVAL}
)

// FileID is the inode by which processes share an XRC domain. The zero FileID
// shares nothing.
type FileID struct{ Dev, Ino uint64 }

// domain is an XRC domain, which lasts while any context has it open.
type domain struct {
	number uint32
	file   FileID
	opened int
	srqs   map[uint32]*SRQ
	qps    []*pair
}

func (x *domain) receiver(number uint32) *transport.Receiver {
	if s := x.srqs[number]; s != nil {
		return &s.Receiver
	}
	return nil
}

// XRCD is one opening of an XRC domain.
type XRCD struct {
	object
	domain *domain
}

// OpenXRCD opens the domain of a file, with the meaning of O_CREAT and O_EXCL.
func (c *Context) OpenXRCD(file FileID, create, exclusive bool) (*XRCD, error) {
	if err := c.admit(kindXRCD); err != nil {
		return nil, err
	}
	d := c.Device
	x := d.domains[file]
	switch {
	case x != nil && exclusive:
		return nil, errDomainExists.Because("the file has an XRC domain already, and O_EXCL was given")
	case x == nil && !create && file != FileID{}:
		return nil, errNoDomain.Because("the file has no XRC domain, and O_CREAT was not given")
	case x == nil:
		x = &domain{number: d.number(kindXRCD), file: file, srqs: map[uint32]*SRQ{}}
		if file != (FileID{}) {
			d.domains[file] = x
		}
	}
	x.opened++
	opening := &XRCD{domain: x}
	c.adopt(opening, kindXRCD)
	return opening, nil
}

// OpenQP returns one more handle on a receiving QP of the domain. The QP lasts
// until all its handles are destroyed, and its events go to each.
func (x *XRCD) OpenQP(n roce.QPN, onEvent func(diag.Async)) (*QP, error) {
	if err := x.ctx.admit(kindQP, x); err != nil {
		return nil, err
	}
	p := x.ctx.Device.qps[n]
	if p == nil || p.domain != x.domain {
		return nil, errNotInDomain.Because("%s has no XRC_RECV QP %v", x.String(), n)
	}
	return x.ctx.newHandle(p, onEvent, x), nil
}

func (x *XRCD) String() string { return fmt.Sprintf("XRC domain %d", x.domain.number) }

func (x *XRCD) release() {
	if x.domain.opened--; x.domain.opened == 0 {
		delete(x.ctx.Device.domains, x.domain.file)
	}
}

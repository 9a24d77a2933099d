package ibcore

import (
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/nic"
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
	*nic.XRCD
	file   FileID
	opened int
	qps    map[roce.QPN]*sharedQP
}

// XRCD is one opening of an XRC domain.
type XRCD struct {
	object
	domain *domain
}

// OpenXRCD opens the domain of a file, with the meaning of O_CREAT and O_EXCL.
func (c *Context) OpenXRCD(file FileID, create, exclusive bool) (*XRCD, error) {
	if err := c.checkCreate(); err != nil {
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
		onCard, err := d.CreateXRCD(&d.owner)
		if err != nil {
			return nil, err
		}
		x = &domain{XRCD: onCard, file: file, qps: map[roce.QPN]*sharedQP{}}
		if file != (FileID{}) {
			d.domains[file] = x
		}
	}
	x.opened++
	opening := &XRCD{domain: x}
	c.adopt(opening, kindXRCD, c.owner.Track(opening))
	return opening, nil
}

func (x *XRCD) createQP(config *QPConfig) (*QP, error) {
	c, shared := x.ctx, &sharedQP{domain: x.domain}
	if err := c.checkOwn(x); err != nil {
		return nil, err
	}
	context := config.context()
	context.XRCD, context.Events = x.domain.XRCD, shared
	onCard, err := c.Device.CreateQP(&c.owner, context)
	if err != nil {
		return nil, err
	}
	x.domain.qps[onCard.Number] = shared
	return x.newHandle(onCard, config.OnEvent), nil
}

// OpenQP returns one more handle on a receiving QP of the domain.
func (x *XRCD) OpenQP(n roce.QPN, onEvent func(diag.Async)) (*QP, error) {
	if err := x.ctx.checkCreate(x); err != nil {
		return nil, err
	}
	if x.domain.qps[n] == nil {
		return nil, errNotInDomain.Because("%s has no XRC_RECV QP %v", x.String(), n)
	}
	return x.newHandle(x.ctx.Device.QP(n), onEvent), nil
}

func (x *XRCD) newHandle(onCard *nic.QP, onEvent func(diag.Async)) *QP {
	q := &QP{QP: onCard, onEvent: onEvent, shared: x.domain.qps[onCard.Number]}
	q.shared.handles = append(q.shared.handles, q)
	x.ctx.adopt(q, kindQP, x.ctx.owner.Track(q, x.resource))
	return q
}

func (x *XRCD) String() string { return x.domain.String() }

func (x *XRCD) release() {
	d := x.ctx.Device
	x.domain.opened--
	if x.domain.opened == 0 {
		delete(d.domains, x.domain.file)
		_ = d.Destroy(&d.owner, x.domain.XRCD) // whatever needed it needed an opening too
	}
}

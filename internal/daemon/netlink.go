package daemon

import "context"

// opNetlink carries a datagram of RDMA netlink. Its result is those of the reply.
const opNetlink = "netlink"

type netlinkArgs struct {
	Port    uint32 `json:"port"`
	Request []byte `json:"request"`
}

// Netlink implements task.Kernel.
func (r *Remote) Netlink(port uint32, request []byte) ([][]byte, error) {
	return Ask[[][]byte](context.Background(), r.socket, opNetlink, netlinkArgs{port, request})
}

func (s *Server) serveNetlink(_ context.Context, r *Request) error {
	var args netlinkArgs
	if err := r.Args(&args); err != nil {
		return err
	}
	replies, err := s.kernel.Netlink(args.Port, args.Request)
	if err != nil {
		return err
	}
	return r.Send(replies)
}

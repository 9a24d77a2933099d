package rxe_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/rxe"
)

func ExampleDial() {
	ctx := context.Background()
	fabric := must(rxe.Open(rxe.Config{}))
	defer fabric.Close()
	device := fabric.Device(0)
	pd := must(device.AllocPD())
	caps := qp.Caps{SendWRs: 4, RecvWRs: 4, RecvSGEs: 1, Inline: 44}

	listener := must(rxe.Listen(device, netip.MustParseAddrPort("127.0.0.1:7471"), rxe.ListenConfig{}))
	defer listener.Close()
	go func() {
		q := must(pd.CreateQP(rxe.QPConfig{SendCQ: must(device.CreateCQ(16)), Caps: caps}))
		request := must(listener.Next(ctx))
		name := bytes.TrimRight(request.PrivateData(), "\x00")
		must(request.Accept(ctx, q, rxe.ConnConfig{}))
		check(q.PostSend(qp.SendWR{Opcode: qp.Send, Inline: fmt.Appendf(nil, "hello, %s", name)}))
	}()

	cq, inbox := must(device.CreateCQ(16)), must(pd.Register(make([]byte, 64), qp.LocalWrite))
	q := must(pd.CreateQP(rxe.QPConfig{SendCQ: cq, Caps: caps}))
	conn := must(rxe.Dial(ctx, q, listener.Addr(), rxe.ConnConfig{
		PrivateData: []byte("client"),
		Receives:    []qp.RecvWR{{SGEs: []qp.SGE{inbox.SGE(0, 64)}}},
	}))
	defer conn.Close()

	done := must(cq.Wait(ctx))
	fmt.Printf("%v says: %s\n", conn.RemoteAddr(), inbox.Bytes()[:done.Len])
	// Output: 127.0.0.1:7471 says: hello, client
}

func ExampleRejectError() {
	fabric := must(rxe.Open(rxe.Config{VirtualClock: true}))
	defer fabric.Close()
	device := fabric.Device(0)
	must(rxe.Listen(device, netip.MustParseAddrPort("127.0.0.1:7471"), rxe.ListenConfig{}))

	q := must(must(device.AllocPD()).CreateQP(rxe.QPConfig{SendCQ: must(device.CreateCQ(16))}))
	_, err := rxe.Dial(context.Background(), q, netip.MustParseAddrPort("127.0.0.1:7174"), rxe.ConnConfig{})
	if rejected, ok := errors.AsType[*rxe.RejectError](err); ok {
		fmt.Println(rejected.Reason)
	}
	if why, ok := errors.AsType[*rxe.Error](err); ok {
		fmt.Println(why.Detail)
	}
	// Output:
	// invalid service ID (8)
	// nobody listens on 127.0.0.1:7174 in RDMA_PS_TCP; the listeners are 127.0.0.1:7471 in RDMA_PS_TCP (the Go program)
}

package rxe_test

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/rxe"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func Example() {
	fabric := must(rxe.Open(rxe.Config{}))
	defer fabric.Close()

	device := fabric.Device(0)
	pd, cq := must(device.AllocPD()), must(device.CreateCQ(16))
	config := rxe.QPConfig{SendCQ: cq, Caps: qp.Caps{SendWRs: 4, RecvWRs: 4, SendSGEs: 1, RecvSGEs: 1, Inline: 44}}
	a, b := must(pd.CreateQP(config)), must(pd.CreateQP(config))
	check(rxe.Connect(a, b))

	inbox := must(pd.Register(make([]byte, 64), qp.LocalWrite))
	check(b.PostRecv(qp.RecvWR{SGEs: []qp.SGE{inbox.SGE(0, 64)}}))
	check(a.PostSend(qp.SendWR{Opcode: qp.Send, Inline: []byte("hello")}))

	done := must(cq.Wait(context.Background()))
	fmt.Printf("%v: %s\n", done.Opcode, inbox.Bytes()[:done.Len])
	// Output: receive: hello
}

// A failed request says why, with what only the other end knows.
func ExampleError() {
	fabric := must(rxe.Open(rxe.Config{}))
	defer fabric.Close()

	device := fabric.Device(0)
	pd, otherPD, cq := must(device.AllocPD()), must(device.AllocPD()), must(device.CreateCQ(16))
	config := rxe.QPConfig{SendCQ: cq, Caps: qp.Caps{SendWRs: 4}}
	a, b := must(pd.CreateQP(config)), must(pd.CreateQP(config))
	check(rxe.Connect(a, b))

	target := must(otherPD.Register(make([]byte, 64), qp.LocalWrite|qp.RemoteWrite))
	check(a.PostSend(qp.SendWR{Opcode: qp.Write, Inline: []byte("hello"), Remote: target.Remote(0)}))

	_, err := cq.Wait(context.Background())
	if failure, ok := errors.AsType[*rxe.Error](err); ok {
		fmt.Println(failure.Reason)
		fmt.Println(strings.ReplaceAll(failure.Detail, ": ", ":\n"))
	}
	// Output:
	// key_wrong_pd
	// RDMA WRITE failed with remote access error:
	// rkey 0x100000 belongs to protection domain 2, but the responder, QP 0x102, is in protection domain 1
}

// On a virtual clock, a timeout of more than two minutes takes no time.
func ExampleConfig_virtualClock() {
	fabric := must(rxe.Open(rxe.Config{VirtualClock: true}))
	defer fabric.Close()

	device := fabric.Device(0)
	pd, cq := must(device.AllocPD()), must(device.CreateCQ(16))
	q := must(pd.CreateQP(rxe.QPConfig{SendCQ: cq, Caps: qp.Caps{SendWRs: 4}}))
	attr := device.DefaultAttr(device.GID(), 0x999)
	attr.Timeout = 22
	check(q.BringUp(attr))

	check(q.PostSend(qp.SendWR{Opcode: qp.Send}))
	done, _ := cq.Wait(context.Background())
	fmt.Printf("after %.0f s: %v\n", fabric.Now().Seconds(), done.Status)
	// Output: after 137 s: transport retry counter exceeded
}

package rxetest_test

import (
	"context"
	"fmt"
	"time"

	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/rxe"
	"github.com/rxed/rxed/rxe/rxetest"
)

func ExampleNewPair() {
	run(func(t rxetest.TB) { // in a test, t is its *testing.T
		pair := rxetest.NewPair(t, rxe.Config{})

		write := qp.SendWR{Opcode: qp.Write, Signaled: true, Inline: []byte("hello"), Remote: pair.B.MR.Remote(0)}
		if err := pair.A.PostSend(write); err != nil {
			t.Fatalf("%v", err)
		}
		if _, err := pair.A.CQ.Wait(context.Background()); err != nil {
			t.Fatalf("%v", err)
		}
		fmt.Printf("%s\n", pair.B.MR.Bytes()[:5])
	})
	// Output: hello
}

// The cable is out for a quarter of a second, which takes no time on a virtual clock.
func ExampleFabric_Inject() {
	run(func(t rxetest.TB) {
		pair := rxetest.NewPair(t, rxe.Config{VirtualClock: true})
		pair.Inject("port-down,device=mlx5_1,for=250ms")

		if err := pair.A.PostSend(qp.SendWR{Opcode: qp.Write, Signaled: true}); err != nil {
			t.Fatalf("%v", err)
		}
		done, _ := pair.A.CQ.Wait(context.Background())
		fmt.Println(done.Status, "after", pair.Now().Round(time.Millisecond))
	})
	// Output: success after 268ms
}

func ExampleNew() {
	run(func(t rxetest.TB) {
		fabric := rxetest.New(t, rxe.Config{
			Devices:      3,
			VirtualClock: true,
			Faults:       []rxe.Fault{{Kind: rxe.FaultPartition, Device: "mlx5_0", Peer: "mlx5_2"}},
		})
		for _, device := range []int{1, 2} {
			a, b := fabric.Connect(0, device)
			if err := a.PostSend(qp.SendWR{Opcode: qp.Write, Signaled: true}); err != nil {
				t.Fatalf("%v", err)
			}
			done, _ := a.CQ.Wait(context.Background())
			fmt.Printf("%s: %v\n", b.Device().Name(), done.Status)
		}
	})
	// Output:
	// mlx5_1: success
	// mlx5_2: transport retry counter exceeded
}

// Any program sees the fabric's devices, whether it uses libibverbs or only looks.
func ExampleFabric_Command() {
	run(func(t rxetest.TB) {
		fabric := rxetest.New(t, rxe.Config{Devices: 2})
		fabric.Inject("port-down,device=mlx5_1")

		out, err := fabric.Command("sh", "-c", "cat /sys/class/infiniband/*/ports/1/state").CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		fmt.Printf("%s", out)
	})
	// Output:
	// 4: ACTIVE
	// 1: DOWN
}

// run stands in for the testing package, and prints the log of a test that fails.
func run(test func(rxetest.TB)) {
	if t := try(test); t.Failed() {
		fmt.Print(t.log.String())
	}
}

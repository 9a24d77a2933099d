package user

import (
	"testing"

	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/rxe"
	"github.com/rxed/rxed/rxe/rxetest"
)

func TestWrite(t *testing.T) {
	p := rxetest.NewPair(t, rxe.Config{})
	err := p.A.PostSend(qp.SendWR{Opcode: qp.Write, Signaled: true, Inline: []byte("hello"), Remote: p.B.MR.Remote(0)})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := p.A.CQ.Wait(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got := string(p.B.MR.Bytes()[:5]); got != "hello" {
		t.Errorf("the target holds %q", got)
	}
}

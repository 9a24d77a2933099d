package rxe_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rxed/rxed/cm"
	"github.com/rxed/rxed/qp"
	"github.com/rxed/rxed/rxe"
)

// The listener gives up waiting for an RTU that is always lost.
func TestRejectionAfterDialEndsTheConnection(t *testing.T) {
	x, ctx := newExchange(t, qp.RC), bounded(t)
	must(x.fabric.AddFault(must(rxe.ParseFault("drop,cm=rtu"))))
	result := x.dial(ctx, rxe.ConnConfig{})
	request := must(x.Next(ctx))
	accepting, giveUp := context.WithCancel(ctx)
	var client dialed
	dialing := make(chan struct{})
	go func() {
		client = <-result
		close(dialing)
		giveUp()
	}()
	_, err := request.Accept(accepting, x.server.QP, rxe.ConnConfig{})
	require.ErrorIs(t, err, context.Canceled)
	<-dialing
	require.NoError(t, client.err)

	rejected, ok := errors.AsType[*rxe.RejectError](client.conn.Wait(ctx))
	require.True(t, ok)
	assert.Equal(t, cm.RejectConsumer, rejected.Reason)
	assert.Equal(t, qp.Error, x.client.Query().State)
}

package transport

import (
	"github.com/rxed/rxed/mlx5"
	"github.com/rxed/rxed/roce"
)

// A message longer than the path MTU travels as a first packet, any number of middle
// ones and a last. A series holds the operation for each place in one kind of message.
type series struct{ first, middle, last, only roce.Operation }

func (s *series) at(first, last bool) roce.Operation {
	switch {
	case first && last:
		return s.only
	case first:
		return s.first
	case last:
		return s.last
	}
	return s.middle
}

var seriesOf = [...]series{
	mlx5.OpSend:           {roce.SendFirst, roce.SendMiddle, roce.SendLast, roce.SendOnly},
	mlx5.OpSendImm:        {roce.SendFirst, roce.SendMiddle, roce.SendLastImm, roce.SendOnlyImm},
	mlx5.OpSendInvalidate: {roce.SendFirst, roce.SendMiddle, roce.SendLastInvalidate, roce.SendOnlyInvalidate},
	mlx5.OpWrite:          {roce.WriteFirst, roce.WriteMiddle, roce.WriteLast, roce.WriteOnly},
	mlx5.OpWriteImm:       {roce.WriteFirst, roce.WriteMiddle, roce.WriteLastImm, roce.WriteOnlyImm},
}

var readResponses = series{
	roce.ReadResponseFirst, roce.ReadResponseMiddle, roce.ReadResponseLast, roce.ReadResponseOnly,
}

// kindOf returns SendFirst for every packet of a SEND, WriteFirst for every
// packet of a WRITE, and any other request's operation as it is.
func kindOf(op roce.Operation) roce.Operation {
	switch {
	case op >= roce.WriteFirst && op <= roce.WriteOnlyImm:
		return roce.WriteFirst
	case op.HasPayload():
		return roce.SendFirst
	}
	return op
}

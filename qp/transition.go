package qp

// requesterAttrs is what a QP needs before it can send reliably.
const requesterAttrs = AttrSendPSN | AttrTimeout | AttrRetryCount | AttrRNRRetry | AttrInitiatorDepth

// attributes returns what a QP of each type is given on its way up to INIT, RTR
// and RTS, and what may still be tuned once it sends.
func (t Type) attributes() (init, rtr, rts, tunable Mask) {
	const (
		port       = AttrPKeyIndex | AttrPort
		connection = AttrAddress | AttrPathMTU | AttrDestQP | AttrRecvPSN
		responder  = AttrResponderDepth | AttrMinRNRTimer
		connected  = AttrCurrentState | AttrAccess | AttrAltPath | AttrMigrationState
	)
	switch t {
	case UD:
		return port | AttrQKey, 0, AttrSendPSN, AttrCurrentState | AttrQKey
	case UC:
		return port | AttrAccess, connection, AttrSendPSN, connected
	case XRCSend:
		return port | AttrAccess, connection, requesterAttrs, connected
	case XRCRecv:
		return port | AttrAccess, connection | responder, AttrSendPSN | AttrTimeout, connected | AttrMinRNRTimer
	}
	return port | AttrAccess, connection | responder, requesterAttrs, connected | AttrMinRNRTimer
}

// Transition returns the attributes that Linux requires, and those that it
// allows besides, when a QP of type t moves between two states. It is not ok if
// there is no such move.
func (t Type) Transition(from, to State) (required, optional Mask, ok bool) {
	if t.IsDC() {
		return t.dynamicTransition(move{from, to})
	}
	init, rtr, rts, tunable := t.attributes()
	rights := init & (AttrAccess | AttrQKey)

	switch (move{from, to}) {
	case move{from, Reset}: // always allowed, with no attributes
	case move{from, Error}:
		if from == Reset {
			return 0, 0, false
		}
	case move{Reset, Init}:
		required = init
	case move{Init, Init}:
		optional = init
	case move{Init, RTR}:
		required, optional = rtr, rights|AttrPKeyIndex|tunable&AttrAltPath
	case move{RTR, RTS}:
		required, optional = rts, tunable
	case move{RTS, RTS}, move{SQD, RTS}:
		optional = tunable
	case move{RTS, SQD}:
		optional = AttrNotifyDrained
	case move{SQD, SQD}:
		const fixed = AttrCurrentState | AttrPathMTU | AttrDestQP | AttrRecvPSN | AttrSendPSN
		optional = (init | rtr | rts | tunable) &^ fixed
		if !t.Reliable() {
			optional &^= AttrPort
		}
	case move{SQE, RTS}:
		if !t.Reliable() {
			optional = AttrCurrentState | rights
		}
	default:
		return 0, 0, false
	}
	return required, optional | AttrState, true
}

type move struct{ from, to State }

// dynamicMoves is what Linux's mlx5 driver allows a DCI and a DCT. A DCT has no use for RTS.
var dynamicMoves = map[Type]map[move]struct{ required, optional Mask }{
	DCI: {
		{Reset, Init}: {required: AttrPKeyIndex | AttrPort},
		{Init, Init}:  {optional: AttrPKeyIndex | AttrPort},
		{Init, RTR}:   {AttrPathMTU, AttrPKeyIndex | AttrAddress},
		{RTR, RTS}:    {requesterAttrs, AttrMinRNRTimer},
		{RTS, RTS}:    {optional: AttrMinRNRTimer},
	},
	DCT: {
		{Reset, Init}: {required: AttrAccess | AttrPKeyIndex | AttrPort},
		{Init, RTR}:   {required: AttrMinRNRTimer | AttrAddress | AttrPathMTU},
	},
}

func (t Type) dynamicTransition(m move) (required, optional Mask, ok bool) {
	if t == DCI && (m.to == Reset || m.to == Error && m.from != Reset) {
		return 0, AttrState, true
	}
	masks, ok := dynamicMoves[t][m]
	if !ok {
		return 0, 0, false
	}
	return masks.required, masks.optional | AttrState, true
}

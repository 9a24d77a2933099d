package ifc

// QueryFlowCounterIn is the input of QUERY_FLOW_COUNTER.
var QueryFlowCounterIn = define[struct {
	Struct `ifc:"query_flow_counter_in,0x100"`

	ID Field `ifc:"flow_counter_id,0xe0,32"`
}]()

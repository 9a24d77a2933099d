package ucma

import (
	"encoding/binary"
	"slices"

	"github.com/rxed/rxed/internal/kernel/abi"
	"github.com/rxed/rxed/internal/kernel/codec"
	"github.com/rxed/rxed/roce"
)

type optionName struct{ level, name uint32 }

var options = map[optionName]struct {
	size int
	set  func(id *cmID, value []byte) error
}{
	{abi.CMLevelID, abi.CMOptionTOS}:        {1, setTOS},
	{abi.CMLevelID, abi.CMOptionReuseAddr}:  {4, setReuseAddr},
	{abi.CMLevelID, abi.CMOptionAFOnly}:     {4, setV6Only},
	{abi.CMLevelID, abi.CMOptionAckTimeout}: {1, setAckTimeout},
}

func setTOS(id *cmID, v []byte) error        { return id.SetTOS(v[0]) }
func setReuseAddr(id *cmID, v []byte) error  { return id.SetReuseAddr(codec.Decode[int32](v) != 0) }
func setV6Only(id *cmID, v []byte) error     { return id.SetV6Only(codec.Decode[int32](v) != 0) }
func setAckTimeout(id *cmID, v []byte) error { return id.SetAckTimeout(roce.Timeout(v[0])) }

func setOption(r *request, cmd *abi.CMSetOptionCmd) error {
	return r.withID(cmd.ID, func(id *cmID) error {
		name := optionName{cmd.Level, cmd.Name}
		if name == (optionName{abi.CMLevelIB, abi.CMOptionPath}) {
			return setPath(r, id, cmd)
		}
		option, known := options[name]
		switch {
		case !known:
			return r.refuse(errUnsupported.Because("there is no option %d at level %d", cmd.Name, cmd.Level))
		case int(cmd.Len) != option.size:
			return r.refuse(errMalformed.Because(
				"optlen is %d, and option %d takes exactly %d", cmd.Len, cmd.Name, option.size))
		}
		value, err := r.optionValue(cmd)
		if err != nil {
			return err
		}
		return option.set(id, value)
	})
}

func (r *request) optionValue(cmd *abi.CMSetOptionCmd) ([]byte, error) {
	value := make([]byte, cmd.Len)
	if err := r.proc.Mem.CopyIn(cmd.Value, value); err != nil {
		return nil, r.refuse(badPointer("optval", cmd.Value, err))
	}
	return value, nil
}

func setPath(r *request, id *cmID, cmd *abi.CMSetOptionCmd) error {
	const mostPaths = 64
	size := uint32(binary.Size(abi.PathData{}))
	if cmd.Len%size != 0 || cmd.Len > mostPaths*size {
		return r.refuse(errMalformed.Because(
			"optlen is %d, and must be that of at most %d struct ibv_path_data", cmd.Len, mostPaths))
	}
	value, err := r.optionValue(cmd)
	if err != nil {
		return err
	}
	for b := range slices.Chunk(value, int(size)) {
		if data := codec.Decode[abi.PathData](b); data.Flags == abi.PathPrimary {
			return id.SetPath(pathOf(&data))
		}
	}
	return r.refuse(errMalformed.Because("no path has the flags GMP, PRIMARY and BIDIRECTIONAL"))
}

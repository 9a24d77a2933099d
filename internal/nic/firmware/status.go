package firmware

import (
	"errors"
	"hash/crc32"
	"syscall"

	"github.com/rxed/rxed/internal/diag"
	"github.com/rxed/rxed/internal/ifc"
	"github.com/rxed/rxed/internal/nic"
)

var (
	// ErrField is the reason when a field of a mailbox has a value that the card cannot take.
	ErrField = &diag.Reason{Name: "bad_command_field", Errno: syscall.EINVAL}
	// ErrUnsupported is the reason when it asks for what the capabilities do not offer.
	// Programs probe for features in that way.
	ErrUnsupported = &diag.Reason{Name: "unsupported", Errno: syscall.EOPNOTSUPP, Routine: true}
	// ErrState is the reason when an object other than a QP is in the wrong state for a command.
	ErrState = &diag.Reason{Name: "bad_object_state", Errno: syscall.EINVAL}

	errOpcode       = &diag.Reason{Name: "unknown_command", Errno: syscall.EINVAL, Routine: true}
	errInputLength  = &diag.Reason{Name: "mailbox_too_short", Errno: syscall.EINVAL}
	errOutputLength = &diag.Reason{Name: "mailbox_too_short", Errno: syscall.EINVAL}
)

var (
	statusByReason = map[*diag.Reason]ifc.Status{
		errOpcode:         ifc.StatusBadOpcode,
		errInputLength:    ifc.StatusBadInputLen,
		errOutputLength:   ifc.StatusBadOutputLen,
		ErrState:          ifc.StatusBadResourceState,
		nic.ErrNoObject:   ifc.StatusBadResource,
		nic.ErrTransition: ifc.StatusBadQPState,
	}
	statusByErrno = map[syscall.Errno]ifc.Status{
		syscall.EBUSY:  ifc.StatusBusy,
		syscall.ENOMEM: ifc.StatusLimit,
		syscall.EAGAIN: ifc.StatusNoResources,
		syscall.EIO:    ifc.StatusInternal,
	}
)

// Refuse writes the status for err to out, and returns err with the command's name.
// A card's syndrome tells its maker which check failed. rxed's is the CRC-32 of the
// reason's name.
func Refuse(in, out []byte, err error) error {
	reason := reasonOf(err)
	status, ok := statusByReason[reason]
	if !ok {
		status, ok = statusByErrno[reason.Errno]
	}
	if !ok {
		status = ifc.StatusBadParam
	}
	syndrome := crc32.ChecksumIEEE([]byte(reason.Name))
	clear(out)
	ifc.Out.Status.Set(out, uint64(status))
	ifc.Out.Syndrome.Set(out, uint64(syndrome))
	return reason.Because("%v gets the status %v (%#x), syndrome %#x: %v",
		OpcodeOf(in), status, uint8(status), syndrome, err)
}

// Blame names the field from which an error arose. It returns nil for nil.
func Blame(f ifc.Field, err error) error {
	if err == nil {
		return nil
	}
	return reasonOf(err).Because("in %v, %v", f, err)
}

func reasonOf(err error) *diag.Reason {
	if failure, ok := errors.AsType[*diag.Failure](err); ok {
		return failure.Reason
	}
	return ErrField
}

// A Range is the values that a field may have.
type Range struct {
	Field       ifc.Field
	Least, Most uint64
}

// CheckRanges refuses the first field of a context that is out of its range.
func CheckRanges(context []byte, ranges ...Range) error {
	for _, r := range ranges {
		switch v := r.Field.Get(context); {
		case v >= r.Least && v <= r.Most:
		case r.Least == r.Most:
			return ErrField.Because("%v is %d, and must be %d", r.Field, v, r.Least)
		default:
			return ErrField.Because("%v is %d, and must be from %d to %d", r.Field, v, r.Least, r.Most)
		}
	}
	return nil
}

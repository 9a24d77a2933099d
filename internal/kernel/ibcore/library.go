package ibcore

import "runtime"

// A LibraryStruct is where a 64-bit library counts the acknowledged events of an object.
// The kernel has no use for that, but a checker has.
type LibraryStruct struct {
	Ack             string // the function that acknowledges
	Handle, Counter uint64 // offsets
}

// The sizes of glibc's pthread_mutex_t and pthread_cond_t.
var mutexSize = map[string]uint64{"amd64": 40, "arm64": 48}[runtime.GOARCH]

const condSize = 48

// These are struct ibv_cq, ibv_qp and ibv_srq, and librdmacm's struct cma_id_private.
var (
	LibraryCQ      = LibraryStruct{"ibv_ack_cq_events", 24, 32 + mutexSize + condSize}
	LibraryCQAsync = LibraryStruct{"ibv_ack_async_event", 24, 32 + mutexSize + condSize + 4}
	LibraryQP      = LibraryStruct{"ibv_ack_async_event", 48, 64 + mutexSize + condSize}
	LibrarySRQ     = LibraryStruct{"ibv_ack_async_event", 24, 32 + mutexSize + condSize}
	LibraryCMID    = LibraryStruct{"rdma_ack_cm_event", 456 + condSize + mutexSize, 440}
)

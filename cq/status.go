package cq

import (
	"strconv"

	"github.com/rxed/rxed/mlx5"
)

// Status is how a work request ended, numbered as enum ibv_wc_status is.
type Status uint8

// The statuses that an mlx5 card gives.
const (
	Success                   Status = 0
	LocalLengthError          Status = 1
	LocalQPOperationError     Status = 2
	LocalProtectionError      Status = 4
	Flushed                   Status = 5
	WindowBindError           Status = 6
	BadResponseError          Status = 7
	LocalAccessError          Status = 8
	RemoteInvalidRequestError Status = 9
	RemoteAccessError         Status = 10
	RemoteOperationError      Status = 11
	RetryExceeded             Status = 12
	RNRRetryExceeded          Status = 13
	RemoteAborted             Status = 16
	GeneralError              Status = 21
)

var statuses = [...]struct {
	text     string
	syndrome mlx5.Syndrome
}{
	Success:                   {"success", 0},
	LocalLengthError:          {"local length error", mlx5.SyndromeLocalLength},
	LocalQPOperationError:     {"local QP operation error", mlx5.SyndromeLocalQPOperation},
	LocalProtectionError:      {"local protection error", mlx5.SyndromeLocalProtection},
	Flushed:                   {"work request flushed", mlx5.SyndromeFlushed},
	WindowBindError:           {"memory window bind error", mlx5.SyndromeWindowBind},
	BadResponseError:          {"bad response error", mlx5.SyndromeBadResponse},
	LocalAccessError:          {"local access error", mlx5.SyndromeLocalAccess},
	RemoteInvalidRequestError: {"remote invalid request error", mlx5.SyndromeRemoteInvalidRequest},
	RemoteAccessError:         {"remote access error", mlx5.SyndromeRemoteAccess},
	RemoteOperationError:      {"remote operation error", mlx5.SyndromeRemoteOperation},
	RetryExceeded:             {"transport retry counter exceeded", mlx5.SyndromeRetryExceeded},
	RNRRetryExceeded:          {"RNR retry counter exceeded", mlx5.SyndromeRNRRetryExceeded},
	RemoteAborted:             {"remote aborted error", mlx5.SyndromeRemoteAborted},
	GeneralError:              {"general error", 0},
}

// StatusOf returns the status that libmlx5 reports for an error CQE's syndrome.
func StatusOf(syndrome mlx5.Syndrome) Status {
	for s, known := range statuses {
		if known.syndrome == syndrome && syndrome != 0 {
			return Status(s)
		}
	}
	return GeneralError
}

// Syndrome is the inverse of StatusOf. It is 0 for a status that has none.
func (s Status) Syndrome() mlx5.Syndrome {
	if int(s) >= len(statuses) {
		return 0
	}
	return statuses[s].syndrome
}

// String describes s in a few words.
func (s Status) String() string {
	if int(s) >= len(statuses) || statuses[s].text == "" {
		return "Status(" + strconv.Itoa(int(s)) + ")"
	}
	return statuses[s].text
}

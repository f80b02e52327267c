package statelock

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// A Lock is the record that Terraform leaves with a state lock. Whoever took
// the lock wrote it, so treat it as untrusted text. Backends that keep no
// record leave fields empty.
type Lock struct {
	// ID is what the backend wants for an unlock: on gcs, the object's generation.
	ID        string    `json:"id"`
	Operation Operation `json:"operation,omitempty"`
	// Who is user@host.
	Who     string `json:"who"`
	Version string `json:"version,omitempty"`
	// Created is when the holder began waiting for the lock, on its own clock.
	// It is never refreshed and says nothing about liveness.
	Created time.Time `json:"created,omitzero"`
	Path    string    `json:"path,omitempty"`
	Info    string    `json:"info,omitempty"`
}

// An Operation is what a lock was taken for. Terraform has more than are named here.
type Operation string

// The operations that tfsafe takes locks for.
const (
	OperationPlan  Operation = "OperationTypePlan"
	OperationApply Operation = "OperationTypeApply"
	// OperationInspect is the momentary lock of an inspection over http.
	OperationInspect Operation = "tfsafe-inspect"
)

const maxLockRecord = 1 << 20

// ParseLock decodes a lock record as backends store it, up to 1 MiB.
func ParseLock(data []byte) (*Lock, error) {
	if len(data) > maxLockRecord {
		return nil, errors.New("the lock record is over 1 MiB, so Terraform did not write it; inspect it by hand")
	}
	var lock Lock
	if err := json.Unmarshal(data, &lock); err != nil || lock.ID == "" {
		return nil, errors.New("the lock record is not Terraform's JSON with an ID; inspect it by hand")
	}
	return &lock, nil
}

// An Inspector reads and removes the lock of one state. It must be safe for
// concurrent use, and return promptly once the context ends.
type Inspector interface {
	// Inspect returns the current lock, or nil if the state is certainly not
	// locked. Any doubt is an error. A lock's ID stays the same while it is
	// held, and differs from that of the next holder.
	Inspect(ctx context.Context) (*Lock, error)

	// Remove removes the lock with this ID and never another, even if the
	// holder changes during the call. It returns [ErrNotLocked], [ErrReplaced]
	// or [ErrNotRemovable] if it removed nothing for those reasons.
	//
	// Remove does not ask whether the holder is alive. That is the caller's duty.
	Remove(ctx context.Context, id string) error
}

// An OpenFunc builds the [Inspector] for a backend. It returns
// [ErrNoInspector] for a backend that it does not handle.
type OpenFunc func(context.Context, *Backend) (Inspector, error)

var (
	// ErrNotLocked means that the lock to be removed is already gone.
	ErrNotLocked = errors.New("the state is not locked")
	// ErrReplaced means that the state is locked, but under another ID.
	ErrReplaced = errors.New("the state is locked under another ID; check its status again")
	// ErrNotRemovable means that this backend's locks cannot be removed safely.
	// The error that wraps it says what to do instead.
	ErrNotRemovable = errors.New("this lock cannot be removed safely")
	// ErrNoInspector means that there is no inspector for a backend.
	ErrNoInspector = errors.New("no lock inspector")
)

// Open is the [OpenFunc] for the backends that need no SDK: local and http.
func Open(_ context.Context, b *Backend) (Inspector, error) {
	switch b.Type() {
	case Local:
		return newLocalInspector(b)
	case HTTP:
		return newHTTPInspector(b)
	}
	return nil, fmt.Errorf("%w for the %s backend", ErrNoInspector, b.Type())
}

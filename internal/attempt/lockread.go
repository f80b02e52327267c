package attempt

import (
	"context"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/statelock"
)

// requestTimeout limits one request about the lock.
const requestTimeout = 10 * time.Second

// A lockReader reads an attempt's lock, time after time.
type lockReader struct {
	*attempt
	// seenWhole is the ID of the last lock that was found in both of its places.
	seenWhole string
}

// A lockRead is one reading of the lock.
type lockRead struct {
	// began is before the request.
	began time.Time
	lock  *statelock.Lock
	err   error
	// stillWorking is true if Terraform was at work after the read. It is not
	// worked out after an error, or for the lock that was expected.
	stillWorking bool
}

func (r lockRead) is(id string) bool { return r.lock != nil && id != "" && r.lock.ID == id }

// read reads the lock, which may have the ID expected. A short run unlocks within milliseconds,
// so a missing lock, or another one, means something only if Terraform was still at work.
func (r *lockReader) read(ctx context.Context, expected string) lockRead {
	started := r.lockWindow().Starts
	read := lockRead{began: time.Now()}
	read.lock, read.err = r.inspect(ctx)
	if read.err != nil || read.is(expected) {
		return read
	}
	ended := time.Now()
	terraform := proc.ID(r.record.Attempt().Terraform)
	hasPlugin := terraform.PID != 0 && slices.ContainsFunc(terraform.WatchChildren()(), proc.Member.IsPlugin)
	delay := outputDelay
	if expected != "" {
		delay *= 5 // a false alarm costs more than a late one
	}
	if !background.Sleep(ctx, delay) {
		return read
	}

	r.mu.Lock()
	window := r.fold.LockWindow()
	inFlight := r.fold.InFlightSince(started)
	r.mu.Unlock()
	// A wrapper may hold lines back, so a resource that seems in progress counts only while the process is there.
	isThere := terraform.Exists() || terraform.PID == 0 && r.Terraform.IsDirect()
	read.stillWorking = window.Until.After(ended) || !window.Closing && isThere && (inFlight || hasPlugin)
	return read
}

// A HalfInspector is an inspector of a backend that can lock in two places, as
// s3 does with both a lock file and a table.
type HalfInspector interface {
	// InspectHalves is Inspect, and also reports whether the lock is in both places. While
	// Terraform locks or unlocks, it is briefly in only one.
	InspectHalves(ctx context.Context) (lock *statelock.Lock, whole bool, err error)
}

// inspect takes the loss of either half of a lock for the loss of all of it, since a
// checkout that uses only one place can lock as soon as that one is free.
func (r *lockReader) inspect(ctx context.Context) (*statelock.Lock, error) {
	halves, ok := r.Session.Inspector.(HalfInspector)
	if !ok {
		return r.Session.Inspect(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	lock, whole, err := halves.InspectHalves(ctx)
	switch {
	case err != nil || lock == nil:
		return nil, err
	case whole:
		r.seenWhole = lock.ID
	case lock.ID == r.seenWhole:
		return nil, nil
	}
	return lock, nil
}

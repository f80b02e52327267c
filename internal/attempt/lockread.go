package attempt

import (
	"context"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/lockpoll"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/statelock"
)

const (
	// requestTimeout limits one request about the lock.
	requestTimeout = 10 * time.Second
	// outputDelay lets lines that Terraform has already printed reach us.
	outputDelay = 20 * time.Millisecond
)

// A lockReader reads an attempt's lock, time after time.
type lockReader struct {
	*attempt
	poll *lockpoll.Poll
	// seenWhole is the ID of the last lock that was found in all of its places.
	seenWhole string
}

func (a *attempt) newLockReader() *lockReader {
	return &lockReader{attempt: a, poll: lockpoll.New(a.Session.Inspector, a.Session.State.Backend, a.Listener.Warn)}
}

// A lockRead is one reading of the lock.
type lockRead struct {
	began, ended time.Time
	lock         *statelock.Lock
	err          error
	// stillWorking is true if Terraform was at work after the read. It is not
	// worked out after an error, or for the lock that was expected.
	stillWorking bool
}

func (r lockRead) is(id string) bool { return r.lock != nil && id != "" && r.lock.ID == id }

// pause waits for at least this long, and until the next request is due. It returns false if ctx ends first.
func (r *lockReader) pause(ctx context.Context, atLeast time.Duration) bool {
	return background.Sleep(ctx, max(atLeast, r.poll.UntilDue()))
}

// read reads the lock, which may have the ID expected. A short run unlocks within milliseconds,
// so a missing lock, or another one, means something only if Terraform was still at work.
func (r *lockReader) read(ctx context.Context, expected string) lockRead {
	read := lockRead{began: time.Now()}
	read.lock, read.err = r.inspect(ctx)
	read.ended = time.Now()
	if read.err != nil || read.is(expected) {
		return read
	}
	delay := outputDelay
	if expected != "" {
		delay *= 5 // a false alarm costs more than a late one
	}
	read.stillWorking = r.worksAfter(ctx, read, delay)
	return read
}

// readWhileHeld reads the lock once. If nothing shows yet that Terraform was at work then, it
// listens for that until the next read is due, which takes no request.
func (r *lockReader) readWhileHeld(ctx context.Context) lockRead {
	read := r.read(ctx, "")
	for read.err == nil && !read.stillWorking && r.poll.UntilDue() > 0 && ctx.Err() == nil && !r.lockWindow().Closing {
		read.stillWorking = r.worksAfter(ctx, read, outputDelay)
	}
	return read
}

// worksAfter reports whether Terraform was at work after a read, by what it has printed within delay from now.
func (r *lockReader) worksAfter(ctx context.Context, read lockRead, delay time.Duration) bool {
	started := r.lockWindow().Starts
	terraform := proc.ID(r.record.Attempt().Terraform)
	hadPlugin := hasPlugin(terraform)
	if !background.Sleep(ctx, delay) {
		return false
	}

	r.mu.Lock()
	window := r.fold.LockWindow()
	inFlight := r.fold.InFlightSince(started)
	r.mu.Unlock()
	// A wrapper may hold lines back, so a resource that seems in progress counts only while the process is there.
	isThere := terraform.Exists() || terraform.PID == 0 && r.Terraform.IsDirect()
	return window.Until.After(read.ended) || !window.Closing && isThere && (inFlight || hadPlugin)
}

func hasPlugin(terraform proc.ID) bool {
	return terraform.PID != 0 && slices.ContainsFunc(terraform.WatchChildren()(), proc.Member.IsPlugin)
}

// inspect takes the loss of either half of a lock for the loss of all of it, since a
// checkout that uses only one place can lock as soon as that one is free.
func (r *lockReader) inspect(ctx context.Context) (*statelock.Lock, error) {
	seen, err := r.poll.Read(ctx)
	switch {
	case err != nil:
		return nil, err
	case seen.Lock == nil, seen.Half && seen.Lock.ID == r.seenWhole:
		r.poll.Doubt() // much follows from a missing lock, and a glance may be out of date
		return nil, nil
	case !seen.Half:
		r.seenWhole = seen.Lock.ID
	}
	return seen.Lock, nil
}

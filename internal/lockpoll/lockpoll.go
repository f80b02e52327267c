// Package lockpoll reads one lock time after time, at no more than a request a second.
//
// Terraform's unlock needs a read too, and a small lock table has few to give. Opening an
// encrypted lock also leaves an event in its key's audit log. So a poll opens the lock
// only when it has changed, and slows down when the backend refuses.
package lockpoll

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/httpapi"
	"github.com/tfsafe/tfsafe/statelock"
)

const (
	// Interval is the pause that each request costs while the backend answers.
	Interval = time.Second
	// The pause doubles with each failure, up to these.
	slowestFailing, slowestThrottled = 8 * time.Second, 32 * time.Second
	// calmPeriod is how long the backend must not throttle for the pause to be halved.
	calmPeriod = time.Minute
	// blindAfter is how many reads in a row must fail for a warning.
	blindAfter = 2

	glanceTimeout, readTimeout = 10 * time.Second, 30 * time.Second
)

// A Sighting is an exact reading of a lock.
type Sighting struct {
	// Lock is nil if the state is not locked.
	Lock *statelock.Lock
	// Half is true if the backend locks in two places, and Lock is in only one. That is
	// briefly so while Terraform locks or unlocks.
	Half bool
	// Requests is how many the reading took, if more than one.
	Requests int
	// Glance, if set, makes one cheap request with no retry, and reports whether the lock still looks the
	// same. It may be a moment out of date, and looks at one place at a time. False proves nothing.
	Glance func(context.Context) (same bool, err error)
}

// A Sighter is a [statelock.Inspector] that has a cheaper way to read a lock again.
type Sighter interface {
	Sight(context.Context) (Sighting, error)
}

// A Poll is one watcher's reads. It is not safe for concurrent use.
type Poll struct {
	inspector statelock.Inspector
	warn      func(format string, args ...any)
	// isLocal is true if a read involves no server, and so needs no pause.
	isLocal bool

	last Sighting
	due  time.Time
	// pace is the pause for each request, as of paceSet. It is above Interval after throttling.
	pace    time.Duration
	paceSet time.Time
	// failures counts those since the last answer.
	failures int

	saidThrottled bool
}

// New returns a poll whose first read is due. warn is told when the poll slows down or goes blind.
func New(inspector statelock.Inspector, backend statelock.BackendType, warn func(format string, args ...any)) *Poll {
	return &Poll{inspector: inspector, warn: warn, isLocal: backend == statelock.Local, pace: Interval}
}

// UntilDue returns how long the caller must wait before its next request.
func (p *Poll) UntilDue() time.Duration {
	if p.isLocal {
		return 0
	}
	return max(time.Until(p.due), 0)
}

// Charge counts a request that the caller is about to make in place of a read.
func (p *Poll) Charge() { p.due = time.Now().Add(p.pace) }

// Doubt makes the next read an exact one.
func (p *Poll) Doubt() { p.last.Glance = nil }

// Read reads the lock now, with a glance if it has not changed.
func (p *Poll) Read(ctx context.Context) (Sighting, error) {
	began := time.Now()
	requests, err := p.refresh(ctx)
	switch {
	case err == nil:
		p.noteAnswer()
		p.due = began.Add(time.Duration(requests) * p.pace)
		return p.last, nil
	case ctx.Err() == nil:
		p.noteFailure(err)
		p.due = time.Now().Add(max(p.pace, min(Interval<<min(p.failures, 8), slowestFailing)))
	}
	return Sighting{}, err
}

func (p *Poll) refresh(ctx context.Context) (requests int, err error) {
	if p.last.Glance != nil {
		requests++
		glancing, cancel := context.WithTimeout(ctx, glanceTimeout)
		defer cancel()
		if same, err := p.last.Glance(glancing); same || err != nil {
			return requests, err
		}
		p.Doubt()
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var seen Sighting
	if sighter, ok := p.inspector.(Sighter); ok {
		seen, err = sighter.Sight(ctx)
	} else {
		seen.Lock, err = p.inspector.Inspect(ctx)
	}
	if err == nil {
		p.last = seen
	}
	return requests + cmp.Or(seen.Requests, 1), err
}

func (p *Poll) noteAnswer() {
	p.failures = 0
	// To speed up at once would keep a table that is short of capacity empty.
	if time.Since(p.paceSet) >= calmPeriod {
		p.setPace(p.pace / 2)
	}
}

func (p *Poll) noteFailure(err error) {
	p.failures++
	if IsThrottling(err) {
		p.setPace(2 * p.pace)
		if !p.saidThrottled {
			p.saidThrottled = true
			p.warn("The backend is throttling reads of the lock, so it is read less often, and a change to it will show later: %v", err)
		}
	}
	if p.failures == blindAfter {
		p.warn("The lock cannot be read, so a change to it will not show until it can: %v", err)
	}
}

func (p *Poll) setPace(pace time.Duration) {
	p.pace = min(max(pace, Interval), slowestThrottled)
	p.paceSet = time.Now()
}

// DynamoDB throttles with these, and the status 400.
var throttlingCodes = []string{"ProvisionedThroughputExceededException", "ThrottlingException", "RequestLimitExceeded"}

// IsThrottling reports whether a backend has asked for fewer requests. It
// knows the errors of SDKs by their methods, since it may not import them.
func IsThrottling(err error) bool {
	var coded interface{ ErrorCode() string }
	status := httpapi.Status(err)
	return status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable ||
		errors.As(err, &coded) && slices.Contains(throttlingCodes, coded.ErrorCode())
}

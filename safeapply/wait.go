package safeapply

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

// An obstacle is what a call is waiting for.
type obstacle struct {
	// id changes when the obstacle does.
	id          string
	description string
	// ahead is the number of runs before ours, in the queue.
	ahead int
	// lock, if set, is reported on while we wait.
	lock *statelock.Lock
	// isLock is true if that lock is all that we are waiting for.
	isLock bool
}

// await looks until nothing is in the way, or patience runs out.
func (s *session) await(ctx context.Context, look func(context.Context) (*obstacle, error)) error {
	watch := holderWatch{s: s}
	defer watch.stop()
	for {
		began := time.Now()
		o, err := look(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if o == nil || err != nil {
			return err
		}
		if s.patience.face(o.id); s.patience.remaining() == 0 {
			watch.stop()
			if err := s.giveUp(ctx, o); err != nil {
				return err
			}
			continue
		}
		dead := watch.follow(ctx, o.lock)
		if !o.isLock {
			dead = nil // that is for the run ahead to deal with
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(s.patience.pause(o.ahead)):
		case status := <-dead:
			watch.stop()
			if err := s.outlive(ctx, status); err != nil {
				return err
			}
		}
		s.patience.spend(time.Since(began))
	}
}

// giveUp takes a last look, for the error. It returns nil if that cleared the way.
func (s *session) giveUp(ctx context.Context, o *obstacle) error {
	failure := &LockError{Kind: statelock.Contention, Lock: o.lock, detail: "gave up waiting for " + o.description}
	if s.patience.inTotal > 0 {
		failure.detail += " after " + plain.Duration(s.patience.inTotal)
	}
	var status *Status
	var err error
	switch {
	case s.inspector != nil:
		status, err = s.status(ctx)
	case o.lock != nil:
		status, err = s.judge(ctx, o.lock)
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case status == nil || err != nil:
		return errors.Join(failure, err)
	case o.isLock && !status.Locked:
		return nil
	case o.isLock && status.Verdict == liveness.Dead:
		return s.outlive(ctx, status)
	}
	failure.Lock, failure.Status = status.Lock, status
	return failure
}

// outlive ends the wait for a dead holder, one way or the other.
func (s *session) outlive(ctx context.Context, status *Status) error {
	if !s.opts.Reclaim {
		return &LockError{Kind: statelock.Contention, Lock: status.Lock, Status: status}
	}
	return s.reclaim(ctx, status)
}

// awaitLock waits until the lock is free and, for an apply, no other is under way.
func (s *session) awaitLock(ctx context.Context) error {
	var announced string
	return s.await(ctx, func(ctx context.Context) (*obstacle, error) {
		if s.inspector != nil {
			lock, err := s.inspect(ctx)
			if lock != nil {
				return &obstacle{id: lock.ID, description: "the lock", lock: lock, isLock: true}, nil
			}
			if err != nil && ctx.Err() == nil && announced == "" {
				announced = "failure"
				s.warn("Could not read the lock, so Terraform will do any waiting: %v", err)
			}
		}
		if !s.applying {
			return nil, nil
		}
		o, err := s.otherApply(ctx, "")
		if o != nil && o.id != announced {
			announced = o.id
			s.notice("Waiting for %s.", o.description)
		}
		return o, err
	})
}

// otherApply returns an apply that is under way, with or without the lock, or
// else a [HoldError] if anything blocks applies.
func (s *session) otherApply(ctx context.Context, self string) (*obstacle, error) {
	blocks, active, err := s.ledger.Blocks(ctx, self)
	switch {
	case err != nil:
		return nil, err
	case len(blocks) > 0:
		return nil, &HoldError{Holds: holdsOf(blocks)}
	case len(active) > 0:
		return &obstacle{id: active[0].ID, description: plain.Line(fmt.Sprintf("apply %s by %s", active[0].ID, active[0].Who))}, nil
	}
	return nil, nil
}

// A lostRaceError is an attempt that started nothing, because someone got in first.
type lostRaceError struct {
	obstacle
	waited time.Duration
}

func (e *lostRaceError) Error() string { return "lost the race to " + e.description }

// whenFree makes attempts, each once the way looks clear, until one is not beaten to the lock.
func (s *session) whenFree(ctx context.Context, attempt func() error) error {
	retry := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(50*time.Millisecond),
		backoff.WithMaxInterval(time.Second),
		backoff.WithMaxElapsedTime(0))
	// A lock that is gone by the next look, such as an inspection's, does not
	// fail even a call that will not wait.
	spareTries := 3
	for {
		if err := s.awaitLock(ctx); err != nil {
			return err
		}
		if s.inspector != nil {
			s.patience.face("")
		}
		// Terraform makes no try at its deadline, so the last is ours.
		lastTry := s.patience.remaining() == 0
		err := attempt()
		race, ok := errors.AsType[*lostRaceError](err)
		if !ok {
			return err
		}
		pause := retry.NextBackOff()
		s.chargeFor(race, pause)
		if lastTry {
			if spareTries--; spareTries < 0 || s.inspector == nil {
				return s.giveUp(ctx, &race.obstacle)
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// chargeFor counts Terraform's own wait, of which this holder caused only the part since it came.
func (s *session) chargeFor(race *lostRaceError, pause time.Duration) {
	onHolder := race.waited
	if race.lock != nil && !race.lock.Created.IsZero() {
		onHolder = min(onHolder, max(time.Since(race.lock.Created), 0))
	}
	s.patience.spend(race.waited - onHolder)
	s.patience.face(race.id)
	s.patience.spend(onHolder + pause)
}

package s3lock

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/statelock"
)

const (
	maxInfo = 16 << 10
	// A write that loses a race is tried again on what the winner left.
	maxTries = 4
)

// A half is what one place held when it was read.
type half struct {
	place
	lock *statelock.Lock
	tag  string
}

// readHalves returns them in the order that Terraform locks in, or ErrReplaced
// if one has another ID.
func (i *inspector) readHalves(ctx context.Context, id string) ([]half, error) {
	var halves []half
	for _, place := range slices.Backward(i.places) {
		lock, tag, err := place.read(ctx)
		switch {
		case err != nil:
			return nil, err
		case lock != nil && lock.ID != id:
			return nil, statelock.ErrReplaced
		case lock != nil && tag == absent:
			return nil, fmt.Errorf("%w: the server gives no ETag", statelock.ErrNoDefence)
		}
		halves = append(halves, half{place, lock, tag})
	}
	return halves, nil
}

func (i *inspector) require(ctx context.Context, checks ...func(place, context.Context) error) error {
	for _, place := range i.places {
		for _, check := range checks {
			if err := check(place, ctx); err != nil {
				return fmt.Errorf("%w: %w", statelock.ErrNoDefence, err)
			}
		}
	}
	return nil
}

func (i *inspector) Sign(ctx context.Context, id, info string) error {
	if err := i.require(ctx, place.checkWrite); err != nil {
		return err
	}
	// Retake will need this answer when there is no time to spare. Sign does not.
	_ = i.require(ctx, place.checkRemove)
	return untilSettled(func() error {
		halves, err := i.readHalves(ctx, id)
		if err != nil {
			return err
		}
		halves = slices.DeleteFunc(halves, func(h half) bool { return h.lock == nil })
		if len(halves) == 0 {
			return statelock.ErrNotLocked
		}
		for _, h := range halves {
			h.lock.Info = info
			record, err := encode(*h.lock)
			if err != nil {
				return err
			}
			if err := h.write(ctx, record, h.tag); err != nil {
				return err
			}
		}
		return nil
	})
}

func (i *inspector) Retake(ctx context.Context, lock statelock.Lock) error {
	record, err := encode(lock)
	if err != nil {
		return err
	}
	// A lock that is put back too late has to be removed again.
	if err := i.require(ctx, place.checkWrite, place.checkRemove); err != nil {
		return err
	}
	// A write that seems refused may be the retry of one that landed, so each counts.
	var written []place
	err = untilSettled(func() error {
		halves, err := i.readHalves(ctx, lock.ID)
		for _, h := range halves {
			if h.lock == nil && err == nil {
				written = append(written, h.place)
				err = h.write(ctx, record, absent)
			}
		}
		return err
	})
	if !errors.Is(err, statelock.ErrReplaced) {
		return err
	}
	for _, place := range written {
		withdraw := func(ctx context.Context) error {
			_, err := removeFrom(ctx, place, lock.ID)
			return err
		}
		if err := cleanUp(ctx, withdraw); err != nil {
			// Not ErrReplaced, which says that nothing of ours is left.
			return fmt.Errorf("someone else has half of the lock, and the half that was put back as %s is still there: %w", lock.ID, err)
		}
	}
	return err
}

func untilSettled(try func() error) (err error) {
	for range maxTries {
		err = try()
		if !errors.Is(err, errChanged) {
			break
		}
	}
	return err
}

// encode writes a record as Terraform does. OpenTofu deletes its DynamoDB item
// only if decoding and encoding it gives the same bytes, so the order of the
// fields matters, and Info may hold nothing that Go releases encode differently.
func encode(lock statelock.Lock) ([]byte, error) {
	if lock.ID == "" || len(lock.Info) > maxInfo {
		return nil, errors.New("a lock needs an ID, and its Info may be at most 16 KiB")
	}
	return json.Marshal(struct {
		ID                 string
		Operation          statelock.Operation
		Info, Who, Version string
		Created            time.Time
		Path               string
	}{lock.ID, lock.Operation, plain.Text(lock.Info), lock.Who, lock.Version, lock.Created, lock.Path})
}

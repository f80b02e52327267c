package session

import (
	"context"
	"fmt"
	"time"

	"github.com/tfsafe/tfsafe/internal/deployed"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/statelock"
)

// A Puller has Terraform read a state.
type Puller interface {
	Pull(context.Context, statelock.State) ([]byte, error)
}

const readTimeout = time.Minute

// ReadState returns the state as it is now, which is the zero File if there is none. It takes
// no lock. The inspector reads it if it can, since that spares a command.
func (s *Session) ReadState(ctx context.Context) (tfstate.File, error) {
	return readState(ctx, s, tfstate.Parse)
}

// ReadOutline is [Session.ReadState] for a caller that needs no object's contents.
func (s *Session) ReadOutline(ctx context.Context) (tfstate.Outline, error) {
	return readState(ctx, s, tfstate.ParseOutline)
}

func readState[T any](ctx context.Context, s *Session, parse func([]byte) (T, error)) (state T, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	parsed := func(data []byte, err error) (none T, _ error) {
		if err != nil {
			return none, err
		}
		return parse(data)
	}
	err = fmt.Errorf("the %s backend's state cannot be read without a checkout", s.State.Backend)
	if reader, ok := s.Inspector.(statelock.StateReader); ok {
		state, err = parsed(reader.ReadState(ctx))
	}
	if err != nil && s.puller != nil {
		return parsed(s.puller.Pull(ctx, s.State)) // OpenTofu may have encrypted it
	}
	return state, err
}

// HasNoState is true only if the inspector proves that there is no state.
func (s *Session) HasNoState(ctx context.Context) bool {
	reader, ok := s.Inspector.(statelock.StateReader)
	if !ok {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	data, err := reader.ReadState(ctx)
	return err == nil && data == nil
}

// Summary is [Session.ReadOutline] for the record of what is deployed. It returns nil with an error.
func (s *Session) Summary(ctx context.Context) (*deployed.State, error) {
	state, err := s.ReadOutline(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the state: %w", err)
	}
	return new(deployed.StateOf(state)), nil
}

// Deployed reads the record of what is deployed.
func (s *Session) Deployed(ctx context.Context) (deployed.Record, error) {
	return s.deployed.Read(ctx)
}

// UpdateDeployed stores what change makes of that record.
func (s *Session) UpdateDeployed(ctx context.Context, change func(deployed.Record) deployed.Record) error {
	return s.deployed.Update(ctx, func(r deployed.Record) deployed.Record {
		r = change(r)
		r.Locator = s.Ledger.Locator()
		return r
	})
}

// FindLoss returns how the state was lost, or nil if it was not. seen, which may be nil, is a
// reading that the caller has. It may be older than record, so it can only show that all is well.
func (s *Session) FindLoss(ctx context.Context, record deployed.Record, seen *deployed.State) (*deployed.Loss, error) {
	if record.State.Resources == 0 || seen != nil && record.Lost(*seen) == nil {
		return nil, nil
	}
	live, err := s.Summary(ctx)
	if err != nil {
		return nil, err
	}
	return record.Lost(*live), nil
}

// HoldFor returns the hold that a loss calls for.
func HoldFor(loss *deployed.Loss) ledger.Hold {
	return ledger.Hold{ID: loss.ID, Cause: ledger.StateLost, By: "tfsafe", Reason: loss.Reason(), Since: time.Now().UTC()}
}

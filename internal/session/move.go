package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tfsafe/tfsafe/internal/deployed"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/home"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/queue"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/store"
)

// ErrBusy means that a run is under way or waiting, so that its records cannot be moved.
var ErrBusy = errors.New("a run is under way or waiting, and its records would stay behind")

// A Move is a state's records going to another store.
type Move struct {
	// To is nil for the store beside the state.
	To store.Store
	By string
	// Abandon gives up on the records, if their store cannot be reached.
	Abandon bool
}

// Moved is where the records were and are, and the holds that are now in force.
type Moved struct {
	From, To string
	Holds    []ledger.Hold
}

// MoveStore merges the state's records into another store, and makes that its home. It may be repeated.
func (s *Session) MoveStore(ctx context.Context, m Move) (Moved, error) {
	target := s.stores
	target.Named = nil
	records := target.Beside
	if m.To != nil {
		target.Named = s.withRetries(m.To)
		records = target.Named
	}
	current, err := s.stores.Home(ctx)
	hasPlace := !errors.Is(err, home.ErrNoPlace)
	if records == nil || err != nil && hasPlace {
		return Moved{}, err
	}
	from, err := s.storeToLeave(current, m.Abandon)
	if err != nil {
		return Moved{}, err
	}
	if err := home.CheckConditions(ctx, records, s.State); err != nil {
		return Moved{}, err
	}

	to, err := s.ledgerIn(records, m.To, m.To == nil)
	if err != nil {
		return Moved{}, err
	}
	moved := Moved{From: current.Name, To: fmt.Sprint(records)}
	if from == nil {
		err = to.PlaceHold(ctx, abandonedHold(m.By, current))
	} else {
		moved.From = fmt.Sprint(from.Store())
		err = s.copyRecords(ctx, from, to, m.By)
	}
	if err == nil {
		err = to.Remove(ctx, ledger.Hold{ID: ledger.MovedHoldID}) // from an earlier move the other way
	}
	if err == nil && hasPlace {
		err = home.SetHome(ctx, target, current)
	}
	if err != nil {
		return Moved{}, err
	}
	if _, err := to.Audit(ctx, ledger.AuditEntry{Action: "store_move", By: m.By, Detail: "from " + moved.From + " to " + moved.To}); err != nil {
		return Moved{}, err
	}
	blocks, err := holder.ReadBlocks(ctx, to, "")
	moved.Holds = blocks.Holds
	return moved, err
}

// storeToLeave returns the ledger that has the state's records, or nil if they are given up.
func (s *Session) storeToLeave(current home.Home, abandon bool) (*ledger.Ledger, error) {
	switch {
	case current.Beside:
		return ledger.Of(s.stores.Beside, s.Backend), nil
	case s.NoStore == nil:
		return s.Ledger, nil
	case abandon:
		return nil, nil
	}
	return nil, s.NoStore
}

func abandonedHold(by string, old home.Home) ledger.Hold {
	return ledger.Hold{
		ID: record.NewID(), Cause: ledger.Unfinished, By: by, Since: time.Now().UTC(),
		Reason: "the records " + old.String() + " were abandoned, and with them any hold or crash",
	}
}

// copyRecords leaves a hold in the old store, for a run that has chosen it already or cannot read the home.
func (s *Session) copyRecords(ctx context.Context, from, to *ledger.Ledger, by string) error {
	name := fmt.Sprint(to.Store())
	if same, err := from.SharesStoreWith(ctx, to); err != nil || same {
		return err
	}
	if err := errors.Join(checkIdle(ctx, from), checkIdle(ctx, to)); err != nil {
		return err
	}
	left := ledger.Hold{ID: ledger.MovedHoldID, Cause: ledger.Manual, By: by, Since: time.Now().UTC(), Reason: "this state's records were moved to " + name}
	if err := from.PlaceHold(ctx, left); err != nil {
		return err
	}
	// A writer opens its record before it looks for holds, so one that missed the hold shows now.
	err := checkIdle(ctx, from)
	if err == nil {
		err = ledger.Merge(ctx, from, to, combine)
	}
	if err != nil {
		return errors.Join(err, from.Withdraw(context.WithoutCancel(ctx), left, "the move failed"))
	}
	return nil
}

func checkIdle(ctx context.Context, records *ledger.Ledger) error {
	blocks, err := holder.ReadBlocks(ctx, records, "")
	if err != nil {
		return err
	}
	waiting, err := queue.Of(records).List(ctx)
	if len(blocks.Active)+len(waiting) > 0 {
		return fmt.Errorf("%w; let it finish first", ErrBusy)
	}
	return err
}

// MigratedFrom gives the session's state the past of the one that Terraform has just copied onto it.
// Terraform leaves a remote source intact, so that is put on hold.
func (s *Session) MigratedFrom(ctx context.Context, source *Session, now deployed.State) error {
	past, err := source.Deployed(ctx)
	if err != nil {
		return err
	}
	err = errors.Join(
		s.UpdateDeployed(ctx, func(r deployed.Record) deployed.Record { return r.Migrated(past, &now) }),
		s.History.Import(ctx, s.State, source.Store, source.State))
	if home.IsLocal(source.State) {
		return err
	}
	return errors.Join(err, source.Ledger.PlaceHold(ctx, ledger.Hold{
		ID: record.NewID(), Cause: ledger.Manual, By: "tfsafe", Since: time.Now().UTC(),
		Reason: "this state was migrated to " + s.State.String() + ", and is now an old copy",
	}))
}

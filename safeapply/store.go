package safeapply

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tfsafe/tfsafe/internal/bridge"
	"github.com/tfsafe/tfsafe/internal/session"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// ErrNoStore means that the store with a state's records cannot be used: there is none, it
// is out of reach, or they are in another. Its error says what to do. Nothing was written.
var ErrNoStore = session.ErrNoStore

func (r *Runner) stores() session.Stores {
	return session.Stores{Named: r.opts.Store, Beside: r.opts.StoreBeside, NoDefault: r.unreadSettings(), Timeout: bridge.To(r).StoreTimeout}
}

// guardVariables are the settings that it would be unsafe to pass over.
var guardVariables = []string{
	"TFSAFE_STORE", "TFSAFE_MAX_DESTROY", "TFSAFE_PROTECT", "TFSAFE_MAX_AGE", "TFSAFE_REFUSE_RECREATE", "TFSAFE_EXPECT_COMMIT", "TFSAFE_EXPECT_DIGEST",
}

// unreadSettings returns an error if a program left the store to the default where people have set
// tfsafe up. This package reads no settings, so it would miss their holds and their policy.
func (r *Runner) unreadSettings() error {
	if r.opts.Store != nil || r.opts.StoreBeside != nil {
		return nil
	}
	found, err := tfconfig.SettingsFiles(r.terraform.Dir())
	if err != nil {
		return err
	}
	for _, name := range guardVariables {
		if r.getenv(name) != "" {
			found = append(found, name)
		}
	}
	if len(found) == 0 {
		return nil
	}
	return fmt.Errorf("safeapply.New does not read %s; use auto.Open, which does, or set Options.Store", found[0])
}

// claim comes before any write.
func (c *call) claim(ctx context.Context) error {
	unclaimed, err := c.session.Claim(ctx)
	if unclaimed != nil {
		c.out.introduce(EventNotice, "Nothing stops another run on this state from using a different store, since %v.", unclaimed)
	}
	return err
}

// StoreName says where the state's records are, without secrets.
func (r *Runner) StoreName(ctx context.Context) (string, error) {
	return using(ctx, r, toReadRecords, func(c *call) (string, error) { return c.session.StoreName, nil })
}

// A MoveRequest says where a state's records shall go.
type MoveRequest struct {
	// To is the new store. With nil, it is the one beside the state.
	To store.Store
	// By is required.
	By string
	// Abandon goes on without the old store, if that cannot be reached. It may have had a
	// hold or a crash, so applies are put on hold until a recovery is verified.
	Abandon bool
}

// A MoveResult is a state whose records have moved.
type MoveResult struct {
	State statelock.State `json:"state"`
	From  string          `json:"from"`
	To    string          `json:"to"`
	// Holds are those in force in the new store.
	Holds []Hold `json:"holds"`
}

// MoveStore merges the state's records into another store, and makes that the one store that
// its runs may use. It drops no hold or open run, refuses while anything runs, and may be repeated.
func (r *Runner) MoveStore(ctx context.Context, req MoveRequest) (*MoveResult, error) {
	by := strings.TrimSpace(req.By)
	if by == "" {
		return nil, errors.New("moving a state's records needs the name of whoever decides it")
	}
	return using(ctx, r, recordsIfAny, func(c *call) (*MoveResult, error) {
		moved, err := c.session.MoveStore(ctx, session.Move{To: req.To, By: by, Abandon: req.Abandon})
		if errors.Is(err, session.ErrBusy) {
			return nil, &LockError{Kind: statelock.Contention, detail: session.ErrBusy.Error()}
		}
		if err != nil {
			return nil, err
		}
		return &MoveResult{State: c.session.State, From: moved.From, To: moved.To, Holds: holdsOf(moved.Holds)}, nil
	})
}

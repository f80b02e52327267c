package safeapply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tfsafe/tfsafe/internal/backend/locator"
	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/deployed"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/home"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/retry"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/session"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// A StateInfo is what the records say of one state. Whoever can write the store can write its text.
type StateInfo struct {
	// State is zero if its records are from an earlier release, and none of them names it.
	State statelock.State `json:"state,omitzero"`
	// BackendConfig, with the backend and workspace of State, is what [Options] need to reach it with no checkout.
	// It has no credentials, and is nil if the records do not say. Check any endpoint in it before use.
	BackendConfig map[string]string `json:"backend_config,omitzero"`
	// Records is the state's key in the store, or the folder beside the state.
	Records string `json:"records"`
	// Deployed is nil if no apply is on record.
	Deployed *Deployed `json:"deployed,omitempty"`
	// Attention is empty if all is well, unless Elsewhere or Error is set.
	Attention []Attention `json:"attention,omitempty"`
	// Elsewhere says where the state's records are, if they are not these.
	Elsewhere string `json:"elsewhere,omitempty"`
	// Error says why some of its records could not be read.
	Error string `json:"error,omitempty"`
}

// A besideStore is the records beside many states, as one store.
type besideStore interface {
	// Locate returns the folder that has a state's records, and that state. recorded is what those
	// say, which may be nothing, or the state that they were copied from.
	Locate(stateKey string, recorded locator.Locator) (folder string, _ locator.Locator)
}

const statesAtOnce = 32

// States lists every state that has records in s, sorted by location. It needs no checkout, takes no
// lock and writes nothing. It reads neither states nor locks, so it knows nothing of a bare Terraform.
// A quiet state costs two requests. One that cannot be read is listed with its [StateInfo.Error].
//
// For the records that are kept beside each state, use auto.StatesUnder.
func States(ctx context.Context, s store.Store) ([]StateInfo, error) {
	listings, err := ledger.List(ctx, s)
	if err != nil {
		return nil, err
	}
	records := retry.New(s, retry.Patience, func(error) {})
	states := make([]StateInfo, len(listings))
	var reads errgroup.Group
	reads.SetLimit(statesAtOnce)
	for i, listing := range listings {
		reads.Go(func() error {
			info, named := readState(ctx, records, listing)
			if beside, ok := s.(besideStore); ok {
				info.Records, named = beside.Locate(listing.StateKey, named)
			}
			info.State = named.State
			info.BackendConfig = named.Settings
			states[i] = info
			return ctx.Err()
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	slices.SortStableFunc(states, func(a, b StateInfo) int {
		return cmp.Or(cmp.Compare(a.State.Location, b.State.Location), cmp.Compare(a.State.Backend, b.State.Backend))
	})
	return states, nil
}

// readState reads on after an error, since one damaged record must not hide a hold.
func readState(ctx context.Context, s store.Store, listing ledger.Listing) (StateInfo, locator.Locator) {
	info := StateInfo{Records: listing.StateKey}
	records := ledger.At(s, listing.StateKey, locator.Locator{})
	record, deployedErr := deployed.In(s, listing.StateKey).Read(ctx)
	info.Deployed = deployedOf(record)
	named := record.Locator
	var nameErr error
	if named.IsZero() {
		named, nameErr = records.FindLocator(ctx, listing)
	}

	survey := survey{records: records, backend: named.State.Backend, lastApply: record.Last.Time}
	surveyErr := survey.run(ctx, listing)
	info.Attention = survey.found
	info.Elsewhere = survey.moved
	// Only a state's home has a queue, and a move from there leaves a hold. So a quiet state's home need not be read.
	var homeErr error
	if listing.Has("home") && !listing.Has("queue") {
		var at home.Home
		at, homeErr = home.At(ctx, s, listing.StateKey)
		if at.Exists() && !at.Beside {
			info.Elsewhere = "this state's records are " + at.String()
		}
	}
	if info.Elsewhere != "" {
		info.Deployed = nil // these records are old copies
		info.Attention = nil
	}
	if err := cmp.Or(deployedErr, nameErr, surveyErr, homeErr); err != nil {
		info.Error = plain.Line(err.Error())
	}
	return info, named
}

// Attach finds a run among all the states in s, or returns [ErrNoRun]. Unlike [Runner.Attach],
// it needs no checkout and no backend. For a run that has ended, it makes a request for each state.
func Attach(ctx context.Context, s store.Store, id string) (*Handle, error) {
	runID := ledger.RunOf(strings.TrimSpace(id))
	if runID == "" {
		return nil, fmt.Errorf("%w: %.80q is not a run's ID; copy one whole from the list", ErrNoRun, id)
	}
	records := retry.New(s, retry.Patience, func(error) {})
	found, err := ledger.FindRun(ctx, records, runID)
	if found == nil && err == nil && background.Sleep(ctx, recordLag) {
		found, err = ledger.FindRun(ctx, records, runID)
	}
	if err := errors.Join(err, ctx.Err()); err != nil {
		return nil, err
	}
	if found == nil {
		return nil, fmt.Errorf("%w: %s is not on record in %s; check the store, or name the state if its records are beside it", ErrNoRun, runID, records)
	}
	opened := &session.Session{Judge: holder.Judge{State: found.State(), Ledger: found, LocalDir: session.LocalDir(s)}}
	return &Handle{
		id: runID, store: records.String(), state: found.State(), call: &call{session: opened}, log: localLog(opened, runID), silence: silence,
	}, nil
}

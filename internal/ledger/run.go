package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/store"
)

var (
	runFormat    = record.Format[Run]{Kind: "call", Version: 1}
	cancelFormat = record.Format[CancelRequest]{Kind: "cancel-request", Version: 1}
)

const cancelSuffix = "-cancel"

// A Purpose is what a call is for. Each has its own folder and is pruned separately, so that frequent
// plans do not push applies off the list.
type Purpose string

// The purposes. A call that plans and then applies is to apply.
const (
	ToPlan  Purpose = "plan"
	ToApply Purpose = "apply"
)

// A Run is what users know as a run: one request to plan or apply, from before
// its wait to its end. It may start Terraform several times or never, and each
// start has a [Attempt]. Nothing that guards the state depends on a Run.
//
// Only its owner writes it.
type Run struct {
	ID         string            `json:"id"`
	Purpose    Purpose           `json:"purpose"`
	Actor      string            `json:"actor"`
	Who        string            `json:"who"`
	Labels     map[string]string `json:"labels,omitempty"`
	Change     string            `json:"change,omitempty"`
	JobURL     string            `json:"job_url,omitempty"`
	Process    proc.ID           `json:"process"`
	Supervised bool              `json:"supervised,omitempty"`
	// HasLog is true if its events are in the store.
	HasLog bool `json:"has_log,omitempty"`

	Started time.Time `json:"started"`
	// Beat is when the record was last written.
	Beat time.Time `json:"beat"`
	// Phase is the one under way, and Phases how long the others took.
	Phase  string                   `json:"phase,omitempty"`
	Phases map[string]time.Duration `json:"phases_ns,omitempty"`
	// Plan is a safeapply.Plan, without its contents.
	Plan json.RawMessage `json:"plan,omitempty"`
	// Stopping acknowledges a stop. CancelledBy is set too if a [CancelRequest] was seen.
	Stopping    bool   `json:"stopping,omitempty"`
	CancelledBy string `json:"cancelled_by,omitempty"`

	Finished time.Time `json:"finished,omitzero"`
	// Ending is what the call returned, in package safeapply's terms.
	Ending json.RawMessage `json:"ending,omitempty"`
}

// A CancelRequest asks a call's owner for one graceful stop.
type CancelRequest struct {
	By   string    `json:"by"`
	Time time.Time `json:"time"`
}

var callIDInRunID = regexp.MustCompile(`^(\d{8}-\d{6}-\d{6}-[0-9a-f]{12})(-[a-z]+-\d+)?$`)

// RunOf returns the ID of the call that a [Attempt] belongs to, or "" if runID is no ID.
func RunOf(runID string) string {
	if match := callIDInRunID.FindStringSubmatch(runID); match != nil {
		return match[1]
	}
	return ""
}

// AttemptID names the nth start of Terraform in a call.
func AttemptID(callID string, purpose Purpose, n int) string {
	return fmt.Sprintf("%s-%s-%d", callID, purpose, n)
}

func (l *Ledger) runKey(c Run) string { return l.key("calls", string(c.Purpose), c.ID) }

// Run reads a call. Its ID is empty if there is none.
func (l *Ledger) Run(ctx context.Context, id string) (c Run, err error) {
	for _, purpose := range []Purpose{ToApply, ToPlan} {
		if c, _, err = runFormat.Get(ctx, l.store, l.runKey(Run{ID: id, Purpose: purpose})); c.ID != "" || err != nil {
			break
		}
	}
	return c, err
}

// Runs returns the calls that are kept, newest first.
func (l *Ledger) Runs(ctx context.Context) ([]Run, error) {
	keys, err := l.store.List(ctx, l.key("calls"))
	if err != nil {
		return nil, fmt.Errorf("listing the runs in the store: %w", err)
	}
	calls, err := runFormat.Each(ctx, l.store, withoutRequests(keys))
	slices.SortFunc(calls, func(a, b Run) int { return strings.Compare(b.ID, a.ID) })
	return calls, err
}

func withoutRequests(keys []string) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return strings.HasSuffix(key, cancelSuffix) })
}

// RequestCancel asks a call to stop. The first request stands, for as long as the call is kept.
func (l *Ledger) RequestCancel(ctx context.Context, c Run, by string) error {
	_, err := cancelFormat.Put(ctx, l.store, l.runKey(c)+cancelSuffix, CancelRequest{By: by, Time: time.Now().UTC()}, store.Absent)
	if errors.Is(err, store.ErrConflict) {
		return nil
	}
	return err
}

// FindAttempt reads a run, open or finished. Its ID is empty if there is none.
func (l *Ledger) FindAttempt(ctx context.Context, id string) (run Attempt, isOpen bool, err error) {
	// In the order in which a record moves, so that it cannot be missed.
	open, _, err := attemptFormat.Get(ctx, l.store, l.key("open", id))
	if err != nil || open.Outcome != "" {
		return open, true, err
	}
	finished, _, err := attemptFormat.Get(ctx, l.store, l.key("finished", id))
	if finished.Outcome == "" && open.ID != "" {
		return open, true, err
	}
	return finished, false, err
}

type passingKey struct{}

// InPassing marks the calls under ctx to be taken off the list when they end. It is for a dry run,
// which must leave no record.
func InPassing(ctx context.Context) context.Context {
	return context.WithValue(ctx, passingKey{}, true)
}

// IsInPassing reports whether ctx comes from [InPassing].
func IsInPassing(ctx context.Context) bool { return ctx.Value(passingKey{}) != nil }

package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/backend/locator"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/proc"
)

var (
	runFormat    = record.Format[Run]{Kind: "call", Version: 1}
	cancelFormat = record.Format[CancelRequest]{Kind: "cancel-request", Version: 1}
)

const cancelSuffix = "-cancel"

// A Purpose is what a run is for. Each has its own folder and is pruned separately, so that frequent
// plans do not push applies off the list.
type Purpose string

// The purposes. A run that plans and then applies is to apply.
const (
	ToPlan  Purpose = "plan"
	ToApply Purpose = "apply"
)

// A Run is what users know as a run: one request to plan or apply, from before
// its wait to its end. It may start Terraform several times or never, and each
// start has an [Attempt]. Nothing that guards the state depends on a Run.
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
	Locator    locator.Locator   `json:"locator,omitzero"`
	// HasLog is true if its events are in the store.
	HasLog bool `json:"has_log,omitempty"`

	Started time.Time `json:"started"`
	// Beat is when the run last showed that it was alive. While Attempt is set, that is stored with the
	// attempt, and the ledger fills it in.
	Beat    time.Time `json:"beat"`
	Attempt string    `json:"attempt,omitempty"`
	// Phase is the one under way, and Phases how long the others took.
	Phase  string                   `json:"phase,omitempty"`
	Phases map[string]time.Duration `json:"phases_ns,omitempty"`
	// Due is when a wait passes its timeout, or an apply its typical length. It is zero if there is none.
	Due time.Time `json:"due,omitzero"`
	// Plan is a safeapply.Plan, without its contents.
	Plan json.RawMessage `json:"plan,omitempty"`
	// Manifest is that of the plan that it saved, for an apply that gets only the plan's file.
	Manifest json.RawMessage `json:"manifest,omitempty"`
	// Stopping acknowledges a stop. CancelledBy is set too if a [CancelRequest] was seen.
	Stopping    bool   `json:"stopping,omitempty"`
	CancelledBy string `json:"cancelled_by,omitempty"`

	Finished time.Time `json:"finished,omitzero"`
	// Ending is what the run returned, in package safeapply's terms.
	Ending json.RawMessage `json:"ending,omitempty"`
}

// A CancelRequest asks a run's owner for one graceful stop.
type CancelRequest struct {
	By   string    `json:"by"`
	Time time.Time `json:"time"`
}

var runIDInAttemptID = regexp.MustCompile(`^(\d{8}-\d{6}-\d{6}-[0-9a-f]{12})(-[a-z]+-\d+)?$`)

// RunOf returns the ID of the run that an [Attempt] belongs to, or "" if attemptID is no ID.
func RunOf(attemptID string) string {
	if match := runIDInAttemptID.FindStringSubmatch(attemptID); match != nil {
		return match[1]
	}
	return ""
}

// AttemptID names the nth start of Terraform in a run.
func AttemptID(runID string, purpose Purpose, n int) string {
	return fmt.Sprintf("%s-%s-%d", runID, purpose, n)
}

func runName(purpose Purpose, id string) string { return path.Join(runArea, string(purpose), id) }

func (l *Ledger) runKey(run Run) string { return l.keyOf(runName(run.Purpose, run.ID)) }

// Run reads a run. Its ID is empty if there is none.
func (l *Ledger) Run(ctx context.Context, id string) (Run, error) {
	for _, purpose := range []Purpose{ToApply, ToPlan} {
		run, err := find(ctx, l, runFormat, runName(purpose, id))
		if err != nil {
			return Run{}, err
		}
		if run.ID != "" {
			return l.withLatestBeat(ctx, run)
		}
	}
	return Run{}, nil
}

// Runs returns the runs that are kept, newest first.
func (l *Ledger) Runs(ctx context.Context) ([]Run, error) {
	runs, err := findAll(ctx, l, runFormat, runArea)
	if err != nil {
		return nil, err
	}
	for i, run := range runs {
		runs[i], err = l.withLatestBeat(ctx, run)
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(runs, func(a, b Run) int { return strings.Compare(b.ID, a.ID) })
	return runs, nil
}

// withLatestBeat follows [Run.Attempt].
func (l *Ledger) withLatestBeat(ctx context.Context, run Run) (Run, error) {
	if run.Attempt == "" || !run.Finished.IsZero() {
		return run, nil
	}
	beat, err := l.LastBeat(ctx, run.Attempt)
	if err != nil {
		return Run{}, err
	}
	if beat.After(run.Beat) {
		run.Beat = beat
	}
	if !beat.IsZero() {
		return run, nil
	}
	// A run writes its own record again before the attempt closes.
	latest, err := find(ctx, l, runFormat, runName(run.Purpose, run.ID))
	if err != nil || latest.ID != "" {
		return latest, err
	}
	return run, nil
}

func withoutRequests(keys []string) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return strings.HasSuffix(key, cancelSuffix) })
}

// RequestCancel asks a run to stop. The first request stands.
func (l *Ledger) RequestCancel(ctx context.Context, run Run, by string) error {
	return putOnce(ctx, l.store, cancelFormat, l.runKey(run)+cancelSuffix, CancelRequest{By: by, Time: time.Now().UTC()})
}

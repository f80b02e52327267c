package recovery

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/session"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// An incident is all the evidence about one state, as one step found it.
type incident struct {
	*Reconciler
	site *session.Session
	out  *narrator
	// These are the site's.
	tf     *tfcli.CLI
	state  statelock.State
	store  store.Store
	ledger *ledger.Ledger

	// holds are the incident's. manualHolds were set by people, and recovery does not lift them.
	holds, manualHolds []ledger.Hold
	active             []ledger.Attempt
	// held is when the first held apply began. since is when the incident began. Either may be zero.
	held, since time.Time

	runs     []journalledRun
	logs     []givenLog
	casebook casebook
	current  *stateCopy
	// copies are the other versions of the state.
	copies    []*stateCopy
	decrypted map[string]tfstate.File

	reconciled reconciled
	// forks and unlocks are those that are neither verified nor dismissed.
	forks, dismissed []*fork
	unlocks          []ledger.AuditEntry
	// journalledUnlocks removed the lock of a tfsafe run, whose journal says what that run did.
	journalledUnlocks []ledger.AuditEntry

	sources []Source
	// doubts leaves out those about forks and unlocks. notes are lesser caveats.
	doubts []Doubt
	notes  []string
}

type journalledRun struct {
	Run     ledger.Attempt `json:"run"`
	Journal []ledger.Entry `json:"journal"`
}

// storePatience is how long a failing store is retried. A person is waiting and any step
// can be run again, so it is short.
const storePatience = 3 * time.Second

// examine identifies the state and gathers the evidence. Close the incident's site after use.
func (r *Reconciler) examine(ctx context.Context) (*incident, error) {
	return r.identifyAnd(ctx, func(in *incident) error { return in.gather(ctx) })
}

func (r *Reconciler) identifyAnd(ctx context.Context, gather func(*incident) error) (*incident, error) {
	needsInit, err := r.terraform.NeedsInit()
	if err == nil && needsInit {
		err = r.runner.Init(ctx, nil)
	}
	if err != nil {
		return nil, err
	}
	backend, err := r.terraform.Backend()
	if err != nil {
		return nil, err
	}
	out := &narrator{output: r.opts.Runner.Output, redactor: r.terraform.Redactor(r.variables)}
	s := session.Open(ctx, session.Config{
		Terraform: r.terraform, Backend: backend, Inspector: r.opts.Runner.Inspector, Store: r.opts.Runner.Store, StorePatience: storePatience, Warn: out.Warn,
	})
	in := &incident{Reconciler: r, site: s, out: out, tf: s.Terraform, state: s.State, store: s.Store, ledger: s.Ledger, decrypted: map[string]tfstate.File{}}
	// Reading the state of a mistyped workspace would create it.
	if err = s.CheckWorkspace(ctx); err == nil {
		err = gather(in)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return in, nil
}

func (in *incident) gather(ctx context.Context) error {
	runs, err := in.gatherHolds(ctx)
	if err != nil {
		return err
	}
	if err := in.gatherLogs(ctx); err != nil {
		return err
	}
	if err := in.gatherJournals(ctx, runs); err != nil {
		return err
	}
	if err := cmp.Or(in.gatherCasebook(ctx), in.gatherReconciled(ctx)); err != nil {
		return err
	}
	in.gatherUnlocks(ctx, runs)
	return in.gatherStates(ctx)
}

// gatherHolds finds when the incident began, and returns every apply on record.
func (in *incident) gatherHolds(ctx context.Context) ([]ledger.Attempt, error) {
	found, err := holder.ReadBlocks(ctx, in.ledger, "")
	if err != nil {
		return nil, err
	}
	runs, err := in.applies(ctx)
	if err != nil {
		return nil, err
	}
	for _, hold := range found.Holds {
		if hold.Cause == ledger.Manual {
			in.manualHolds = append(in.manualHolds, hold)
			continue
		}
		in.holds, in.held = append(in.holds, hold), earlier(in.held, hold.Since)
		if i := slices.IndexFunc(runs, func(run ledger.Attempt) bool { return run.ID == hold.RunID }); i >= 0 {
			in.held = earlier(in.held, runs[i].Started)
		}
	}
	in.active, in.since = found.Going, earlier(in.held, in.opts.Since)
	for _, run := range found.Going {
		in.since = earlier(in.since, run.Started)
	}
	return runs, nil
}

func (in *incident) applies(ctx context.Context) ([]ledger.Attempt, error) {
	// In this order, a run that closes meanwhile is read twice rather than never.
	open, err := in.ledger.OpenAttempts(ctx)
	if err != nil {
		return nil, err
	}
	runs, err := in.ledger.FinishedAttempts(ctx)
	for _, run := range open {
		if !slices.ContainsFunc(runs, func(r ledger.Attempt) bool { return r.ID == run.ID }) {
			runs = append(runs, run)
		}
	}
	runs = slices.DeleteFunc(runs, func(run ledger.Attempt) bool { return run.Operation != statelock.OperationApply })
	slices.SortFunc(runs, func(a, b ledger.Attempt) int { return a.Started.Compare(b.Started) })
	return runs, err
}

func (in *incident) gatherJournals(ctx context.Context, runs []ledger.Attempt) error {
	for _, run := range runs {
		if in.since.IsZero() || run.Started.Before(in.since) && run.Finished.Before(in.since) {
			continue
		}
		journal, err := in.ledger.Journal(ctx, run.ID)
		if err != nil {
			return err
		}
		in.runs = append(in.runs, journalledRun{run, journal})
	}
	if in.since.IsZero() {
		in.unread(sourceJournals, "no hold, log or given time says when an incident began")
	} else {
		in.read(sourceJournals, "%d, from %s on", len(in.runs), clock(in.since))
	}
	return nil
}

// lacksAWriter is true if there was a writer of whose work there is no journal or
// log. A version that it wrote is no substitute, since it may not be its last.
func (in *incident) lacksAWriter() bool {
	pointsToOne := func(h ledger.Hold) bool {
		journalled := slices.ContainsFunc(in.runs, func(r journalledRun) bool { return r.Run.ID == h.RunID })
		return !strings.HasPrefix(h.ID, mergeHoldPrefix) && (h.Cause == ledger.LockLost || !journalled)
	}
	wasOverwritten := func(f *fork) bool { return f.lost.kind != ErroredState }
	return len(in.logs) == 0 && (slices.ContainsFunc(in.holds, pointsToOne) || slices.ContainsFunc(in.forks, wasOverwritten) || len(in.unlocks) > 0)
}

func (in *incident) note(format string, args ...any) {
	in.notes = append(in.notes, plain.Line(fmt.Sprintf(format, args...)))
}

// earlier takes the zero time to mean "not known".
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func publicHolds(stored []ledger.Hold) []safeapply.Hold {
	holds := make([]safeapply.Hold, len(stored))
	for i, h := range stored {
		holds[i] = safeapply.Hold{ID: h.ID, Cause: safeapply.HoldCause(h.Cause), By: h.By, Reason: h.Reason, Since: h.Since, Until: h.Until, RunID: h.RunID}
	}
	return holds
}

package evidence

import (
	"context"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/session"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

// A Site is where the evidence about one state is kept. It serves one step, on one goroutine.
type Site struct {
	*session.Session
	// EvidenceDir is where copies are preserved. Empty means in the session's LocalDir.
	EvidenceDir string

	parser tfstate.Parser
	// opened has each document that was read, by digest.
	opened map[string]tfstate.File
}

// Options are what the caller adds to the evidence.
type Options struct {
	Logs []Log
	// Since moves the start of the incident back.
	Since time.Time
	// Probes judge whether a silent apply has ended.
	Probes       []liveness.Probe
	ProbeTimeout time.Duration
}

// A loader fills in the evidence, which nobody else sees until it is whole.
type loader struct {
	*Site
	*Evidence
	options Options
}

// Load reads the evidence.
func (s *Site) Load(ctx context.Context, options Options) (*Evidence, error) {
	l := &loader{Site: s, Evidence: &Evidence{}, options: options}

	// The holds and the logs say when the incident began, which bounds all that follows.
	runs, err := l.gatherHolds(ctx)
	if err != nil {
		return nil, err
	}
	if err := l.gatherLogs(ctx); err != nil {
		return nil, err
	}
	// What earlier steps settled is not raised again.
	if err := l.gatherDecisions(ctx); err != nil {
		return nil, err
	}
	if err := l.gatherJournals(ctx, runs); err != nil {
		return nil, err
	}
	l.gatherUnlocks(ctx, runs)
	if err := l.gatherStates(ctx, runs); err != nil {
		return nil, err
	}
	for _, c := range append(l.readable(func(c *Copy) bool { return c.Kind != ErroredState }), l.Current) {
		l.Reconciled.Confirm(c.File)
	}
	l.findForks()
	l.Provisioners = readProvisioners(s.Terraform.Dir(), tfconfig.DataDir(s.Terraform.Dir(), s.Terraform.Getenv))
	slices.SortStableFunc(l.Copies, func(a, b *Copy) int { return a.Time.Compare(b.Time) })
	return l.Evidence, ctx.Err()
}

// ReadHolds returns the holds on the state, and the applies that are running.
func (s *Site) ReadHolds(ctx context.Context) (holds []ledger.Hold, active []ledger.Attempt, err error) {
	found, err := holder.ReadBlocks(ctx, s.Ledger, "")
	return found.Holds, found.Active, err
}

// gatherHolds finds when the incident began, and returns every apply on record.
func (l *loader) gatherHolds(ctx context.Context) ([]ledger.Attempt, error) {
	holds, active, err := l.ReadHolds(ctx)
	if err != nil {
		return nil, err
	}
	runs, err := l.applies(ctx)
	if err != nil {
		return nil, err
	}
	for _, hold := range holds {
		if hold.Cause == ledger.Manual {
			l.ManualHolds = append(l.ManualHolds, hold)
			continue
		}
		l.Holds = append(l.Holds, hold)
		l.Held = Earlier(l.Held, hold.Since)
		if i := slices.IndexFunc(runs, func(run ledger.Attempt) bool { return run.ID == hold.RunID }); i >= 0 {
			l.Held = Earlier(l.Held, runs[i].Started)
		}
	}
	l.Active = active
	l.Since = Earlier(l.Held, l.options.Since)
	for _, run := range active {
		l.Since = Earlier(l.Since, run.Started)
	}
	return runs, nil
}

func (l *loader) applies(ctx context.Context) ([]ledger.Attempt, error) {
	// In this order, a run that closes meanwhile is read twice rather than never.
	open, err := l.Ledger.OpenAttempts(ctx)
	if err != nil {
		return nil, err
	}
	runs, err := l.Ledger.FinishedAttempts(ctx)
	for _, run := range open {
		if !slices.ContainsFunc(runs, func(r ledger.Attempt) bool { return r.ID == run.ID }) {
			runs = append(runs, run)
		}
	}
	// An edit makes no objects, so it matters only if it went wrong.
	runs = slices.DeleteFunc(runs, func(run ledger.Attempt) bool {
		return run.Operation != statelock.OperationApply || run.Edit && run.Base == nil && run.Outcome != "" && !run.MayHaveUnsavedWork
	})
	slices.SortFunc(runs, func(a, b ledger.Attempt) int { return a.Started.Compare(b.Started) })
	return runs, err
}

func (l *loader) gatherJournals(ctx context.Context, runs []ledger.Attempt) error {
	for _, run := range runs {
		if l.Since.IsZero() || run.Started.Before(l.Since) && run.Finished.Before(l.Since) {
			continue
		}
		journal, err := l.Ledger.Journal(ctx, run.ID)
		if err != nil {
			return err
		}
		l.Runs = append(l.Runs, Apply{run, journal})
	}
	if l.Since.IsZero() {
		l.unread(sourceJournals, "no hold, log or given time says when an incident began")
	} else {
		l.read(sourceJournals, "%d, from %s on", len(l.Runs), Clock(l.Since))
	}
	return nil
}

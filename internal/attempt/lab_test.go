package attempt_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfsafe/tfsafe/internal/attempt"
	"github.com/tfsafe/tfsafe/internal/deployed"
	"github.com/tfsafe/tfsafe/internal/faketf"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/session"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/internal/wait"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// A lab is one state, with a fake Terraform and a fake clock.
type lab struct {
	t         *testing.T
	backend   *faketf.Backend
	terraform *faketf.Terraform
	session   *session.Session
	storeDown atomic.Bool
	retries   atomic.Int32
}

func inLab(t *testing.T, name string, test func(*testing.T, *lab)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, func(t *testing.T) { test(t, newLab(t)) })
	})
}

func newLab(t *testing.T) *lab {
	l := &lab{t: t, backend: &faketf.Backend{}}
	l.terraform = &faketf.Terraform{Backend: l.backend, Directory: t.TempDir()}
	dir, err := store.NewDir(t.TempDir())
	must(t, err)
	settings := map[string]string{"bucket": "b", "key": "k", "region": "us-east-1", "use_lockfile": "true"}
	backend, err := statelock.NewBackend(statelock.S3, settings, nil, &statelock.BackendOptions{Getenv: func(string) string { return "" }})
	must(t, err)
	l.session, err = session.Open(t.Context(), session.Config{
		Backend: backend, Puller: l.terraform, Warn: l.Warn,
		Inspector: func(context.Context, *statelock.Backend) (statelock.Inspector, error) { return l.backend, nil },
		Stores: session.Stores{Timeout: 30 * time.Second, Named: &testlab.TappedStore{Store: dir, Tap: func(context.Context, string, string) error {
			if l.storeDown.Load() {
				return errors.New("the store is down")
			}
			return nil
		}}},
	})
	must(t, err)
	l.session.LocalDir = dir.Path()
	return l
}

func (l *lab) job() *attempt.Job {
	waiter := wait.New(wait.Config{Judge: l.session.Judge, Listener: l, PerHolder: time.Hour, Overall: time.Hour, StoreTimeout: 30 * time.Second})
	return &attempt.Job{Session: l.session, Terraform: l.terraform, Waiter: waiter, Listener: l, RunID: record.NewID(), Defend: true}
}

func (l *lab) apply() (attempt.Report, error) {
	changes := []outcome.Change{{Address: faketf.Address, Action: tfmsg.Create}}
	return l.job().Apply(l.t.Context(), attempt.Order{PlanID: "plan", Release: attempt.Release{Plan: deployed.Plan{HasChanges: true, Changes: changes}}})
}

func (l *lab) edit() (attempt.Report, error) {
	report, err := l.job().Edit(l.t.Context(), attempt.Edit{Decision: ledger.AuditEntry{Action: "write"}})
	return report.Report, err
}

// wantEnd checks the outcome, and what then blocks writes.
func (l *lab) wantEnd(report attempt.Report, err error, kind outcome.Kind, causes ...ledger.Cause) {
	l.t.Helper()
	must(l.t, err)
	blocks, err := holder.ReadBlocks(l.t.Context(), l.session.Ledger, "")
	must(l.t, err)
	var got []ledger.Cause
	for _, hold := range blocks.Holds {
		got = append(got, hold.Cause)
	}
	if report.Kind != kind || !slices.Equal(got, causes) {
		l.t.Errorf("it ended as %q with the holds %q, want %q with %q", report.Kind, got, kind, causes)
	}
}

func (l *lab) open() []ledger.Attempt {
	open, err := l.session.Ledger.OpenAttempts(l.t.Context())
	must(l.t, err)
	return open
}

func (l *lab) audited() (actions []string) {
	trail, err := l.session.Ledger.AuditTrail(l.t.Context())
	must(l.t, err)
	for _, e := range trail {
		actions = append(actions, e.Action)
	}
	return actions
}

func theirLock() *statelock.Lock {
	return &statelock.Lock{ID: "theirs", Operation: statelock.OperationApply, Who: "ci@runner-7", Created: time.Now()}
}

func (l *lab) Warn(format string, args ...any)          { l.t.Logf(format, args...) }
func (l *lab) Notice(format string, args ...any)        { l.t.Logf(format, args...) }
func (l *lab) Retrying()                                { l.retries.Add(1) }
func (*lab) Attempting(statelock.Operation)             {}
func (*lab) Relay(*tfmsg.Message)                       {}
func (*lab) LockLost(*statelock.Lock)                   {}
func (*lab) Queued(context.Context, int, string)        {}
func (*lab) Waiting(context.Context, *holder.Finding)   {}
func (*lab) Reclaimed(context.Context, *holder.Finding) {}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

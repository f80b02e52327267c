package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/bridge"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

// A Reconciler recovers the state of one directory. It holds nothing open
// between calls.
type Reconciler struct {
	dir       string
	opts      Options
	runner    *safeapply.Runner
	givenLogs []evidence.Log
}

// New returns a reconciler for the configuration in dir. It reads the logs, and
// runs nothing. opts may be nil.
func New(dir string, opts *Options) (r *Reconciler, err error) {
	r = &Reconciler{dir: dir, opts: *cmp.Or(opts, &Options{})}
	o := &r.opts.Runner
	o.Change = ""
	o.Reclaim = false // its plans belong to no pull request, and remove no lock
	o.Env, err = withoutInheritedFlags(dir, o)
	if err != nil {
		return nil, err
	}
	r.opts.By = strings.TrimSpace(r.opts.By)
	r.runner, err = r.newRunner(dir, o)
	if err != nil {
		return nil, err
	}
	for _, path := range r.opts.Logs {
		log, err := evidence.ReadLog(path)
		if err != nil {
			return nil, &LogError{Path: path, Err: err}
		}
		r.givenLogs = append(r.givenLogs, log)
	}
	return r, nil
}

// storeTimeout is how long a failing store is retried. A person is waiting and any step
// can be run again, so it is short.
const storeTimeout = 3 * time.Second

func (r *Reconciler) newRunner(dir string, opts *safeapply.Options) (*safeapply.Runner, error) {
	runner, err := safeapply.New(dir, opts)
	if err == nil {
		bridge.To(runner).StoreTimeout = storeTimeout
		bridge.To(runner).Unlisted = r.opts.DryRun
	}
	return runner, err
}

// open opens the state, and reads no evidence yet. Call done after use.
func (r *Reconciler) open(ctx context.Context) (*incident, error) {
	call, err := bridge.To(r.runner).Open(ctx)
	if err != nil {
		return nil, err
	}
	s := call.Session()
	// Reading the state of a mistyped workspace would create it.
	if err := s.CheckWorkspace(ctx); err != nil {
		call.Close(ctx)
		return nil, err
	}
	return &incident{Reconciler: r, call: call, site: &evidence.Site{Session: s, EvidenceDir: r.opts.EvidenceDir}}, nil
}

func (in *incident) done(ctx context.Context) { in.call.Close(ctx) }

// openReady opens the state, and has prepare remove what keeps Terraform from reading it. Call done after use.
func (r *Reconciler) openReady(ctx context.Context, prepare func(context.Context, *incident) error) (*incident, error) {
	in, err := r.open(ctx)
	if isTornInit(err) {
		if err := r.withoutInit(ctx, func(in *incident) error { return prepare(ctx, in) }); err != nil {
			return nil, err
		}
		in, err = r.open(ctx)
	}
	if err != nil {
		return nil, err
	}
	if err := prepare(ctx, in); err != nil {
		in.done(ctx)
		return nil, err
	}
	return in, nil
}

// clearTheWay refuses while a writer has the lock, and finishes what a dead one left half done.
func (in *incident) clearTheWay(ctx context.Context) (mendedDigest bool, err error) {
	if err := in.refuseIfLocked(ctx); err != nil {
		return false, err
	}
	if err := in.endLeftovers(ctx); err != nil {
		return false, err
	}
	if !in.opts.DryRun {
		if err := in.site.Ledger.SendUnsent(ctx, in.site.LocalDir); err != nil {
			return false, err
		}
	}
	mendedDigest, err = in.mendDigest(ctx)
	if mendedDigest {
		err = in.runner.Init(ctx, nil) // an init that failed over the digest installed no provider
	}
	return mendedDigest, err
}

func (in *incident) judgeLock(ctx context.Context) (holder.Judge, *holder.Finding, error) {
	if err := in.site.Backend.CheckLocking(); err != nil {
		return holder.Judge{}, nil, err
	}
	judge, err := in.site.JudgeByAnyMeans(ctx)
	if err != nil {
		return judge, nil, err
	}
	found, err := judge.Current(ctx)
	return judge, found, err
}

// hasEnded reports whether the probes prove that a silent run is dead.
func (in *incident) hasEnded(ctx context.Context, run ledger.Attempt) bool {
	lock := statelock.Lock{ID: run.LockID, Operation: run.Operation, Who: run.Who, Created: run.Started}
	subject := liveness.Holder{State: in.site.State, Run: &run.Run, Lock: lock}
	return liveness.Check(ctx, subject, in.site.Probes, &liveness.CheckOptions{Timeout: in.site.ProbeTimeout}).Verdict == liveness.Dead
}

func (in *incident) refuseIfLocked(ctx context.Context) error {
	_, found, err := in.judgeLock(ctx)
	if err != nil || found.Lock == nil || found.Verdict != liveness.Dead && !holder.MayWrite(found.Lock) {
		return err
	}
	verdict := map[liveness.Verdict]string{liveness.Alive: "is alive", liveness.Dead: "is dead", liveness.Unknown: "may be alive or dead"}[found.Verdict]
	return StepUnlock.errorf("%w: the lock belongs to %s, which %s. Let it finish or, if it has ended, remove its lock",
		errWriterHasLock, holder.Describe(found.Lock), verdict)
}

// A dead run's provider could finish a create after its object was found absent. So
// endLeftovers ends such providers before any evidence is read.
func (in *incident) endLeftovers(ctx context.Context) error {
	if in.opts.DryRun {
		return nil
	}
	err := in.site.EndLeftovers(ctx)
	if errors.Is(err, holder.ErrLeftovers) {
		return fmt.Errorf("%w: %w", ErrApplyRunning, err)
	}
	return err
}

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
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/safeapply"
)

// A Reconciler recovers the state of one directory. It holds nothing open
// between calls.
type Reconciler struct {
	opts      Options
	runner    *safeapply.Runner
	givenLogs []evidence.Log
}

// New returns a reconciler for the configuration in dir. It reads the logs, and
// runs nothing. opts may be nil.
func New(dir string, opts *Options) (r *Reconciler, err error) {
	r = &Reconciler{opts: *cmp.Or(opts, &Options{})}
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

func (in *incident) refuseIfLocked(ctx context.Context) error {
	if err := in.site.Backend.CheckLocking(); err != nil {
		return err
	}
	judge, err := in.site.JudgeByAnyMeans(ctx)
	if err != nil {
		return err
	}
	found, err := judge.Current(ctx)
	if err != nil || found.Lock == nil || found.Verdict != liveness.Dead && !holder.MayWrite(found.Lock) {
		return err
	}
	verdict := map[liveness.Verdict]string{liveness.Alive: "is alive", liveness.Dead: "is dead", liveness.Unknown: "may be alive or dead"}[found.Verdict]
	return StepUnlock.errorf("%w: the lock belongs to %s, which %s. Let it finish or, if it has ended, remove its lock",
		safeapply.ErrLocked, holder.Describe(found.Lock), verdict)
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

package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/session"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/store"
)

// A Reconciler recovers the state of one directory. It holds nothing open
// between calls.
type Reconciler struct {
	opts      Options
	runner    *safeapply.Runner
	terraform *tfcli.CLI
	variables tfcli.Variables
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
	r.variables = tfcli.Variables{Files: slices.Clone(o.VarFiles), Values: maps.Clone(o.Vars)}
	r.runner, err = safeapply.New(dir, o)
	if err != nil {
		return nil, err
	}
	r.terraform, err = tfcli.New(tfcli.Config{
		Dir: dir, Binary: o.Binary, Workspace: o.Workspace, Env: o.Env, CleanEnv: o.CleanEnv, KillAfter: o.KillAfter, Variables: r.variables,
	})
	if err == nil {
		r.terraform, err = r.terraform.WithBackend(tfcli.BackendSettings{Values: o.BackendConfig, Files: o.BackendConfigFiles})
	}
	if err != nil {
		return nil, err
	}
	if o.Store == nil {
		o.Store, err = store.Default()
		if err != nil {
			return nil, err
		}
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

// open opens the state, and reads no evidence yet. Call done after use.
func (r *Reconciler) open(ctx context.Context) (*incident, error) {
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
		Terraform: r.terraform, Backend: backend, Inspector: r.opts.Runner.Inspector, Store: r.opts.Runner.Store,
		StorePatience: storeTimeout, Warn: out.Warn,
	})
	// Reading the state of a mistyped workspace would create it.
	if err := s.CheckWorkspace(ctx); err != nil {
		s.Close()
		return nil, err
	}
	site := &evidence.Site{
		State: s.State, Terraform: s.Terraform, Store: s.Store, Ledger: s.Ledger, Inspector: s.Inspector, NoInspector: s.NoInspector,
		LocalDir: s.LocalDir, EvidenceDir: r.opts.EvidenceDir, Redact: out.redactor.Redact,
	}
	return &incident{Reconciler: r, session: s, out: out, site: site}, nil
}

func (in *incident) done() { in.session.Close() }

func (in *incident) judge() holder.Judge {
	return holder.Judge{Session: in.session, Probes: in.opts.Runner.Probes, ProbeTimeout: in.opts.Runner.ProbeTimeout}
}

func (in *incident) refuseIfLocked(ctx context.Context) (err error) {
	if err := in.session.Backend.CheckLocking(); err != nil {
		return err
	}
	judge := in.judge()
	judge.Session, err = in.session.OrContending(ctx)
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
	err := in.judge().EndLeftovers(ctx)
	if errors.Is(err, holder.ErrLeftovers) {
		return fmt.Errorf("%w: %w", ErrApplyRunning, err)
	}
	return err
}

func (r *Reconciler) planWith(ctx context.Context, runner *safeapply.Runner) (*safeapply.Plan, error) {
	if r.opts.DryRun {
		ctx = ledger.InPassing(ctx)
	}
	return runner.Plan(ctx, nil)
}

package safeapply

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/attempt"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/lockcheck"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/session"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/wait"
	"github.com/tfsafe/tfsafe/statelock"
)

// ErrNoCheckout means that a call needs the Terraform configuration, and [Options.Backend] stands in for it.
var ErrNoCheckout = errors.New("this needs the Terraform configuration; use its directory, and no backend type")

// A call is one use of a [Runner]: its state, opened once, and its output.
type call struct {
	runner   *Runner
	out      *reporter
	session  *session.Session
	journals ledger.JournalReader
}

// A need is what a call needs of the state's records.
type need int

const (
	noRecords need = iota
	// recordsIfAny is for a call that can go on without them.
	recordsIfAny
	toReadRecords
	toWriteRecords
)

// open opens the state that the directory is initialised for. It never waits behind a run.
func (r *Runner) open(ctx context.Context, out *reporter, needs need) (*call, error) {
	tf, backend, err := r.identify()
	if err != nil {
		return nil, err
	}
	return r.openBackend(ctx, out, needs, tf, backend)
}

func (r *Runner) openBackend(ctx context.Context, out *reporter, needs need, tf *tfcli.CLI, backend *statelock.Backend) (*call, error) {
	out.setState(backend.State())
	s, err := session.Open(ctx, session.Config{
		Terraform: tf, Backend: backend, Stores: r.stores(), WithoutRecords: needs == noRecords,
		Inspector: r.opts.Inspector, Probes: r.opts.Probes, ProbeTimeout: r.opts.ProbeTimeout,
		Timeouts: r.opts.Timeouts, ChangeLocks: r.opts.ChangeLocks, Warn: out.Warn,
	})
	if err != nil {
		return nil, err
	}
	c := &call{runner: r, out: out, session: s}
	s.Ledger.OnHold(c.announceHold)
	switch needs {
	case noRecords, recordsIfAny:
	case toReadRecords:
		err = s.NoStore
	case toWriteRecords:
		err = c.claim(ctx)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return c, nil
}

// identify reads which state the runner uses. tf is nil if there is no checkout.
func (r *Runner) identify() (tf *tfcli.CLI, backend *statelock.Backend, err error) {
	settings := r.backendSettings()
	if r.opts.Backend != "" {
		backend, err = statelock.NewBackend(r.opts.Backend, settings.Values, settings.Files,
			&statelock.BackendOptions{Dir: r.terraform.Dir(), Workspace: r.opts.Workspace, Getenv: r.terraform.Getenv})
		return nil, backend, err
	}
	tf, err = r.terraform.WithBackend(settings)
	if err != nil {
		return nil, nil, err
	}
	backend, err = tf.Backend()
	return tf, backend, err
}

// using makes a call that runs no Terraform command, if it can be helped.
func using[T any](ctx context.Context, r *Runner, needs need, use func(*call) (T, error)) (T, error) {
	var none T
	out := r.newReporter()
	defer out.drain(ctx) //nolint:errcheck // there is no result to put it in
	c, err := r.openToLook(ctx, out, needs)
	if err != nil {
		return none, err
	}
	defer c.session.Close()
	if needs == toWriteRecords {
		defer c.session.Tidy(ctx, time.Time{})
	}
	return use(c)
}

// openToLook is [Runner.open] for a checkout that may be fresh. An init needs providers and can create
// a state, so it is the last resort, and only for a runner with backend settings of its own.
func (r *Runner) openToLook(ctx context.Context, out *reporter, needs need) (*call, error) {
	if r.opts.Backend != "" {
		return r.open(ctx, out, needs)
	}
	if backend := r.uninitialisedBackend(); backend != nil {
		c, err := r.openBackend(ctx, out, needs, nil, backend)
		if err != nil || !errors.Is(c.session.NoInspector, statelock.ErrNoInspector) {
			return c, err
		}
		c.session.Close() // only Terraform can read this lock
	}
	if !r.backendSettings().Empty() {
		if err := r.initIfNeeded(ctx, out); err != nil {
			return nil, err
		}
	}
	return r.open(ctx, out, needs)
}

// uninitialisedBackend returns the backend that a pending init would record, if that is certain.
func (r *Runner) uninitialisedBackend() *statelock.Backend {
	tf, err := r.terraform.WithBackend(r.backendSettings())
	if err != nil {
		return nil
	}
	if needed, _ := tf.NeedsInit(); !needed {
		return nil
	}
	backend, _ := tf.DeclaredBackend()
	return backend
}

// openFor is [Runner.open] for a call that will run these Terraform commands.
func (r *Runner) openFor(ctx context.Context, out *reporter, needs need, commands ...string) (*call, error) {
	if r.opts.Backend != "" {
		return nil, ErrNoCheckout
	}
	if err := announceEnvironment(out, r.terraform, commands); err != nil {
		return nil, err
	}
	// A plan says which release it is as it starts, which spares a command.
	if len(commands) > 0 && commands[0] != "plan" {
		if _, err := r.terraform.Version(ctx); err != nil {
			return nil, err
		}
	}
	if err := r.initIfNeeded(ctx, out); err != nil {
		return nil, err
	}
	return r.open(ctx, out, needs)
}

// Session implements [bridge.Call].
func (c *call) Session() *session.Session { return c.session }

// Close implements [bridge.Call].
func (c *call) Close(ctx context.Context) {
	c.session.Close()
	_ = c.out.drain(ctx) // there is no result to put it in
}

// newJob returns what waits for the state's lock and runs Terraform under it.
func (c *call) newJob(ctx context.Context, runID, change string) (*attempt.Job, error) {
	s, opts := c.session, &c.runner.opts
	if err := s.Backend.CheckLocking(); err != nil {
		return nil, err
	}
	usual, err := s.Usual(ctx)
	if err != nil {
		return nil, err
	}
	timeout := cmp.Or(opts.LockTimeout, usual.Timeout)
	c.out.usual = map[Phase]time.Duration{PhaseQueued: timeout, PhaseWaiting: timeout, PhaseApplying: usual.Typical}
	events := listener{c.out, c}
	waiter := wait.New(wait.Config{
		Judge: s.Judge, Queue: s.Queue, Listener: events, StoreTimeout: s.StoreTimeout,
		PerHolder: timeout, Overall: cmp.Or(opts.LockTimeout, opts.MaxWait),
		WhileAlive: opts.WaitWhileAlive && opts.LockTimeout == 0, Reclaim: opts.Reclaim,
	})
	return &attempt.Job{
		Session: s, Terraform: s.Terraform, Waiter: waiter, Listener: events, RunID: runID, Origin: c.runner.origin, Change: change,
		Defend: !opts.NoLockDefence, InterruptOnLockLoss: opts.InterruptOnLockLoss,
	}, nil
}

// takeTurn waits until the job is first in the state's queue, and has the directory for that state.
// Every write begins with it, so it also checks that the backend's lock keeps others out.
func takeTurn(ctx context.Context, job *attempt.Job) (leave func(), err error) {
	s := job.Session
	leave, err = job.Waiter.Turn(ctx, s.Terraform.StateClaim(s.State), job.Change, job.Origin)
	if err != nil {
		return nil, err
	}
	if err := lockcheck.Ensure(ctx, s.Store, s.State, s.Inspector, s.Backend); err != nil {
		leave()
		return nil, err
	}
	return leave, nil
}

// introduce says how the call is set up.
func (c *call) introduce(ctx context.Context) {
	r, s := c.runner, c.session
	c.out.introduce(EventNotice, "Using %s on %s, with records in %s.", filepath.Base(r.terraform.Binary()), s.State, s.StoreName)
	if usual, err := s.Usual(ctx); err == nil && r.opts.LockTimeout == 0 {
		c.out.introduce(EventNotice, "%s", usual.Reason)
	}
	if s.NoStore != nil {
		c.out.introduce(EventWarning, "This goes unrecorded, and an apply would be refused: %v.", s.NoStore)
	}
	if s.Inspector == nil {
		c.out.introduce(EventNotice, "Carrying on without reading the lock (%v). Terraform will do any waiting.", s.NoInspector)
	}
}

// announceEnvironment names inherited flags without their values, which may be secret.
func announceEnvironment(out *reporter, tf *tfcli.CLI, commands []string) error {
	var names []string
	for _, command := range commands {
		flags, err := tf.CheckedFlags(command)
		if err != nil {
			return err
		}
		for _, flag := range flags {
			name := "-" + plain.Line(flag.Name) + " from " + flag.Variable
			if flag.Name == "lock-timeout" || flag.Name == "lock" {
				name += " (overridden by tfsafe's own)"
			}
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	if len(names) > 0 {
		out.introduce(EventNotice, "Terraform inherits %s.", strings.Join(names, ", "))
	}
	if tf.DropsLogging() && !out.quiet {
		out.introduce(EventWarning, "TF_LOG is ignored, since Terraform's own log holds secrets. Set TF_LOG_PATH too, and it goes to that file.")
	}
	return nil
}

package safeapply

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"syscall"
	"time"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/detach"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/manifest"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// ErrNoSupervisor means that a run could not be handed to a supervisor, and did not start.
var ErrNoSupervisor = errors.New("no supervisor could take the run")

// Start is [Runner.Apply] in a supervisor: a process of its own, which carries
// on if this one dies. It does not outlive its container, cgroup or machine.
// It needs Linux, and either [Supervise] or a [Supervisor.Program].
//
// Start asks [Options.Approve] here, if that is set, and returns once the run is
// listed. From then on ctx has no effect, and the run's events and any refusal
// come from the handle, not from the Output, OnEvent or Logger in [Options]. After an
// error, nothing has started and nothing will.
func (r *Runner) Start(ctx context.Context, plan *Plan) (*Handle, error) {
	plan, err := plan.reload()
	if err := cmp.Or(err, r.checkSupervisor()); err != nil {
		return nil, err
	}
	if r.opts.Approve != nil {
		if err := r.approveHere(ctx, plan); err != nil {
			return nil, err
		}
	}
	return r.handOver(ctx, order{Plan: &orderedPlan{plan.manifest, plan.path, plan.bytes(), plan.approver}})
}

// StartRun is [Runner.Run] in a supervisor, as for [Runner.Start]. opts may be nil.
//
// With [Options.Approve], it is [Runner.Plan] and then Start. That plan is made
// here and ahead of the queue, and if it goes stale no other is made.
func (r *Runner) StartRun(ctx context.Context, opts *PlanOptions) (*Handle, error) {
	if err := r.checkSupervisor(); err != nil {
		return nil, err
	}
	if opts != nil && opts.NoLock {
		return nil, errRunNeedsLock
	}
	if r.opts.Approve == nil {
		return r.handOver(ctx, order{Planning: opts})
	}
	plan, err := r.Plan(ctx, opts)
	if err != nil {
		return nil, err
	}
	return r.Start(ctx, plan)
}

func (r *Runner) checkSupervisor() error {
	switch {
	case r.opts.Backend != "":
		return ErrNoCheckout
	case r.fake != nil:
	case !detach.Supported:
		return fmt.Errorf("%w: %w", ErrNoSupervisor, detach.ErrUnsupported)
	case r.opts.Supervisor.Program == "" && !canSupervise.Load():
		// Started again, this program would do whatever it usually does.
		return fmt.Errorf("%w: call safeapply.Supervise or auto.Supervise first in main, or name the tfsafe program in Options.Supervisor", ErrNoSupervisor)
	}
	return nil
}

func (r *Runner) approveHere(ctx context.Context, plan *Plan) error {
	out := r.newReporter()
	defer out.drain(ctx) //nolint:errcheck // there is no result to put it in
	c, err := r.openFor(ctx, out, toWriteRecords, "apply")
	if err != nil {
		return err
	}
	defer c.session.Close()
	c.introduce(ctx)
	return c.explain(ctx, c.admit(ctx, plan, cmp.Or(r.opts.Change, plan.Change)))
}

// An order is all that a supervisor is told. It holds secrets.
type order struct {
	ID      string
	Dir     string
	State   statelock.State
	Log     detach.Log
	Options portableOptions
	// Files are those that the caller has read, and nobody can read again.
	Files tfcli.Contents
	// Values are [Options.VarValues], as they were encoded.
	Values map[string]json.RawMessage `json:",omitempty"`
	// StoreDir is set if the store is a directory that the caller chose.
	StoreDir                     string
	HasInspector, HasStoreBeside bool
	Probes                       int
	// Without Plan, the supervisor makes one.
	Plan     *orderedPlan
	Planning *PlanOptions
}

type orderedPlan struct {
	Manifest manifest.Manifest
	Path     string
	Contents []byte
	Approver string
}

// portableOptions hides from JSON the options that are not data.
type portableOptions struct {
	Options
	Store, StoreBeside, Recover, Output, OnEvent, Logger, VarValues, Inspector, Probes, Approve struct{} `json:",omitzero"`
	ChangeLocks                                                                                 portableRules
}

type portableRules struct {
	changelock.Options
	Authorize struct{} `json:",omitzero"`
}

// An answer is the supervisor's reply to an order. Unless it has an error, the
// run is listed, and starts once the caller replies true.
type answer struct {
	Error *failure
}

// answerTimeout is longer than a supervisor rides out a store outage.
const answerTimeout = 2 * time.Minute

func (r *Runner) handOver(ctx context.Context, o order) (*Handle, error) {
	out := r.newReporter()
	err := r.initIfNeeded(ctx, out) // until then, the state is not known
	_ = out.drain(ctx)
	if err != nil {
		return nil, err
	}
	h, err := r.handle(ctx, record.NewID())
	if err != nil {
		return nil, err
	}
	if h.log == "" {
		return nil, fmt.Errorf("%w: it has nowhere to keep its log; set XDG_STATE_HOME or HOME", ErrNoSupervisor)
	}
	o.ID, o.State, o.Log = h.id, h.state, h.log
	message, err := r.encode(o)
	if err != nil {
		return nil, err
	}
	if r.fake != nil {
		return r.superviseHere(ctx, h, message)
	}
	process, line, err := detach.Start(r.opts.Supervisor.Program, r.environ)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoSupervisor, err)
	}
	defer line.Close()
	if err := h.agree(ctx, line, message); err != nil {
		line.Close()
		return nil, cmp.Or(ctx.Err(), stopUnused(process, err))
	}
	h.supervisor = process
	return h, nil
}

// encode completes an order with the runner's own settings.
func (r *Runner) encode(o order) (json.RawMessage, error) {
	opts, settings := r.opts, r.backendSettings()
	o.Dir = r.terraform.Dir()
	o.Values = r.values
	o.HasInspector, o.HasStoreBeside = opts.Inspector != nil, opts.StoreBeside != nil
	o.Probes = len(opts.Probes)
	if dir, isDir := opts.Store.(*store.Dir); isDir {
		o.StoreDir = dir.Path()
	}
	opts.Binary, opts.Origin = r.terraform.Binary(), new(r.detachedOrigin())
	opts.BackendConfig, opts.BackendConfigFiles = settings.Values, settings.Files
	o.Options.ChangeLocks.Options, o.Options.ChangeLocks.Options.Authorize = opts.ChangeLocks, nil
	opts.ChangeLocks = changelock.Options{}
	opts.Store, opts.StoreBeside, opts.Inspector, opts.Probes = nil, nil, nil, nil
	opts.Output, opts.OnEvent, opts.Logger, opts.Approve = nil, nil, nil, nil
	opts.Recover = nil
	o.Options.Options = opts

	files, err := r.terraform.Contents(settings)
	if err != nil {
		return nil, err
	}
	o.Files = files
	message, err := json.Marshal(o)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoSupervisor, err)
	}
	// JSON changes text that is not UTF-8, and the run must be the very one that was asked for.
	heard, err := decodeOrder(message)
	if err != nil || heard.Dir != o.Dir || !reflect.DeepEqual(heard.Options, o.Options) || !reflect.DeepEqual(heard.Planning, o.Planning) {
		return nil, fmt.Errorf("%w: a path, a variable or another option is not valid UTF-8", ErrNoSupervisor)
	}
	return message, nil
}

// decodeOrder refuses a field that it does not know, since that may be a check which this release would skip.
func decodeOrder(message []byte) (o order, err error) {
	decoder := json.NewDecoder(bytes.NewReader(message))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&o)
	return o, err
}

// detachedOrigin keeps probes from taking a job's end for the supervisor's,
// unless its machine goes with the job. No process outlives its pod.
func (r *Runner) detachedOrigin() liveness.Origin {
	origin := r.origin
	if job := origin.Job; job != nil && job.RunnerEnvironment != "github-hosted" && r.getenv("CI_DISPOSABLE_ENVIRONMENT") != "true" {
		origin.Job = new(*job)
		origin.Job.System = ""
	}
	return origin
}

var errNoAnswer = errors.New("it did not answer")

// agree gives the order, and lets the run start once it shows in our own store.
func (h *Handle) agree(ctx context.Context, line *detach.Line, message json.RawMessage) error {
	limited, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	defer context.AfterFunc(limited, line.Close)()
	if detach.Send(line, message) != nil {
		return errNoAnswer
	}
	a, err := detach.Receive[answer](line)
	switch {
	case err != nil:
		return errNoAnswer
	case a.Error != nil:
		return a.Error.err()
	}
	_, err = h.read(limited)
	switch {
	case errors.Is(err, ErrNoRun):
		return fmt.Errorf("%w: it uses another store than %s; open the same one in the function given to Supervise, or name it in TFSAFE_STORE",
			ErrNoSupervisor, h.store)
	case err != nil:
		return err
	case detach.Send(line, true) != nil:
		return errNoAnswer
	}
	return nil
}

// stopUnused waits for a supervisor whose handshake failed, and sends SIGTERM after 1 s. It returns why it failed.
func stopUnused(process *detach.Process, why error) error {
	state := "it is still running"
	terminate := time.AfterFunc(time.Second, func() { _ = process.Signal(syscall.SIGTERM) })
	defer terminate.Stop()
	select {
	case <-process.Exited:
		state = process.State.String()
	case <-time.After(5 * time.Second):
	}
	if errors.Is(why, errNoAnswer) {
		return fmt.Errorf("%w: %w (%s); it must be a tfsafe of this release, or a program that calls Supervise", ErrNoSupervisor, why, state)
	}
	return why
}

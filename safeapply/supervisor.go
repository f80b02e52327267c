package safeapply

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/tfsafe/tfsafe/internal/detach"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/spool"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// A Supervisor says what [Runner.Start] and [Runner.StartRun] start.
type Supervisor struct {
	// Program is a path, or a name on PATH: tfsafe, or any program of this release
	// that calls [Supervise]. The default is this very program.
	Program string
	// Data is for the function given to [Supervise], and may hold secrets.
	// Package auto puts its settings here, unless there is something already.
	Data []byte
}

// canSupervise is true once this program has shown that it would act as a supervisor.
var canSupervise atomic.Bool

// Supervise lets this program be its own supervisor. Call it first in main, or in
// TestMain. Usually it returns at once. In a process that [Runner.Start] started,
// it sees the run through and exits; the program's init functions have run again by then.
//
// Only data reaches a supervisor: the environment as it was at [New], and the
// options but for Store, StoreBeside, Inspector, Probes, Logger and the callbacks. A [store.Dir]
// counts as data. connect, which may be nil, must put the others back. If it
// opens another store, or leaves out the inspector or a probe, the run is refused.
func Supervise(connect func(ctx context.Context, dir string, opts *Options) error) {
	line := detach.Answer()
	if line == nil {
		canSupervise.Store(true)
		return
	}
	ctx, _ := SignalContext(context.Background()) // in force until the exit
	if !supervise(ctx, line, connect) {
		os.Exit(1)
	}
	os.Exit(0)
}

// supervise takes one order, and reports whether its run started.
func supervise(ctx context.Context, line *detach.Line, connect func(context.Context, string, *Options) error) bool {
	defer line.Close()
	defer context.AfterFunc(ctx, line.Close)()
	h := &handover{line: line}
	err := h.serve(ctx, connect)
	if !h.confirmed {
		_ = detach.Send(line, answer{Error: failureFrom(err)}) // the caller may have gone
	}
	return h.confirmed
}

// superviseHere hands an order to a goroutine, since no other process can reach a scripted Terraform.
func (r *Runner) superviseHere(ctx context.Context, h *Handle, message json.RawMessage) (*Handle, error) {
	ours, theirs, err := detach.Pair()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoSupervisor, err)
	}
	defer ours.Close()
	r.fake.Go(func(ctx context.Context) {
		supervise(ctx, theirs, func(_ context.Context, _ string, opts *Options) error {
			opts.Store = r.opts.Store
			opts.StoreBeside = r.opts.StoreBeside
			opts.Inspector = r.opts.Inspector
			opts.Probes = r.opts.Probes
			return nil
		})
	})
	if err := h.agree(ctx, ours, message); err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	return h, nil
}

// A handover is a supervisor's side of its one run.
type handover struct {
	line  *detach.Line
	id    string
	state statelock.State
	log   *detach.LogWriter
	// confirmed is true once the caller has let go of the run.
	confirmed bool
}

func (h *handover) serve(ctx context.Context, connect func(context.Context, string, *Options) error) error {
	message, err := detach.Receive[json.RawMessage](h.line)
	if err != nil {
		return err
	}
	o, err := decodeOrder(message)
	if err != nil {
		return fmt.Errorf("%w: it is of another release than its caller: %w", ErrNoSupervisor, err)
	}
	r, err := o.runner(ctx, connect)
	if err != nil {
		return err
	}
	h.log, err = o.Log.Create()
	if err != nil {
		return fmt.Errorf("%w: making its log: %w", ErrNoSupervisor, err)
	}
	defer h.log.Close()
	if r.fake == nil {
		h.log.TakeCrashReports()
	}
	h.id, h.state, r.handover = o.ID, o.State, h

	if p := o.Plan; p != nil {
		plan := newPlan(p.Manifest, p.Path, p.Contents)
		plan.approver = p.Approver
		_, err = r.applyLoaded(ctx, plan)
	} else {
		_, err = r.Run(ctx, o.Planning)
	}
	if !h.confirmed {
		o.Log.Remove()
	}
	o.Log.Prune(ledger.KeptRuns)
	return err
}

// runner rebuilds the caller's runner, with no less to guard it.
func (o *order) runner(ctx context.Context, connect func(context.Context, string, *Options) error) (_ *Runner, err error) {
	opts := o.Options.Options
	opts.ChangeLocks = o.Options.ChangeLocks.Options
	opts.VarValues = asVarValues(o.Values)
	if o.StoreDir != "" {
		opts.Store, err = store.NewDir(o.StoreDir)
		if err != nil {
			return nil, err
		}
	}
	if connect != nil {
		if err := connect(ctx, o.Dir, &opts); err != nil {
			return nil, fmt.Errorf("%w: setting it up: %w", ErrNoSupervisor, err)
		}
	}
	if o.HasInspector && opts.Inspector == nil || o.HasStoreBeside && opts.StoreBeside == nil || len(opts.Probes) < o.Probes {
		return nil, fmt.Errorf("%w: it lacks the caller's StoreBeside, inspector or probes; set them in the function given to Supervise", ErrNoSupervisor)
	}
	return newRunner(o.Dir, &opts, o.Files)
}

func (h *handover) feed() *spool.Feed { return spool.NewFeed(h.log.Append) }

// confirm says that the run is listed, and waits for the word to start. So a
// caller that returned an error, or died before it had the ID, leaves no run.
func (h *handover) confirm(state statelock.State) error {
	if state != h.state {
		return fmt.Errorf("%w: it found %s, where its caller found %s", ErrNoSupervisor, state, h.state)
	}
	if detach.Send(h.line, answer{}) == nil {
		h.confirmed, _ = detach.Receive[bool](h.line)
	}
	h.line.Close()
	if !h.confirmed {
		return errors.New("the caller withdrew the run")
	}
	return nil
}

// end keeps the ending where no outage of the store can hide it. h may be nil.
func (h *handover) end(e ending) {
	if h == nil {
		return
	}
	if data, err := json.Marshal(e); err == nil {
		_ = h.log.End(data) // the store has it too
	}
}

package safeapply

import (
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
// options but for Store, StoreBeside, Inspector, Probes and the callbacks. A [store.Dir]
// counts as data. connect, which may be nil, must put the others back. If it
// opens another store, or leaves out the inspector or a probe, the run is refused.
func Supervise(connect func(ctx context.Context, dir string, opts *Options) error) {
	line := detach.Answer()
	if line == nil {
		canSupervise.Store(true)
		return
	}
	ctx, _ := SignalContext(context.Background()) // in force until the exit
	context.AfterFunc(ctx, line.Close)
	h := &handover{line: line}
	if err := h.serve(ctx, connect); !h.confirmed {
		_ = detach.Send(line, answer{Error: failureFrom(err)}) // the caller may have gone
		os.Exit(1)
	}
	os.Exit(0)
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
	h.log.TakeCrashReports()
	h.id, h.state, r.handover = o.ID, o.State, h

	if p := o.Plan; p != nil {
		_, err = r.applyLoaded(ctx, newPlan(p.Manifest, p.Path, p.Contents))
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
		return nil, fmt.Errorf("%w: it lacks the caller's inspector, StoreBeside or probes; set them in the function given to Supervise", ErrNoSupervisor)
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

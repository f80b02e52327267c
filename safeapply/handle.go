package safeapply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/detach"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/statelock"
)

var (
	// ErrNoRun means that the store has no such run for this state.
	ErrNoRun = errors.New("there is no such run")
	// ErrRunSilent means that a run is open and has not been heard from. It may be dead or alive.
	ErrRunSilent = errors.New("the run has gone silent")
)

// A Handle follows one run, which may be on any machine that shares the store.
// It needs no closing, and is safe for concurrent use. The end
// of a context only ends that call, and never the run.
type Handle struct {
	id, store string
	state     statelock.State
	// call is closed, so only its store can be used.
	call *call
	// log may not exist, and is empty if this machine has no place for it.
	log detach.Log
	// supervisor is set if this process started it.
	supervisor *detach.Process
	silence    time.Duration
}

// Attach finds a run by the ID in a [Handle], [RunInfo], [Event], [Result] or
// [Status], or returns [ErrNoRun]. An empty id means the latest apply that was
// started in this directory, on this state.
func (r *Runner) Attach(ctx context.Context, id string) (*Handle, error) {
	if id == "" {
		state, err := r.State(ctx)
		if errors.Is(err, statelock.ErrNotInitialized) {
			return nil, fmt.Errorf("%w: %w", ErrNoRun, err)
		} else if err != nil {
			return nil, err
		}
		latest, _ := os.ReadFile(r.latestFile(state))
		id = string(latest)
		if id == "" {
			return nil, fmt.Errorf("%w: no apply was started in %s; name one from the list", ErrNoRun, r.terraform.Dir())
		}
	}
	callID := ledger.RunOf(strings.TrimSpace(id))
	if callID == "" {
		return nil, fmt.Errorf("%w: %.80q is not a run's ID; copy one whole from the list", ErrNoRun, id)
	}
	h, err := r.handle(ctx, callID)
	if err == nil && !h.log.Exists() {
		err = h.awaitRecord(ctx)
	}
	if err != nil {
		return nil, err
	}
	return h, nil
}

// A run does not wait for its record to be written, so its first events can carry an ID that
// the store has yet to hear of. recordLag is how long such an ID is given.
const recordLag = 2 * time.Second

func (h *Handle) awaitRecord(ctx context.Context) error {
	for pause := recordLag / 16; ; pause *= 2 {
		if _, err := h.read(ctx); !errors.Is(err, ErrNoRun) || pause >= recordLag {
			return err
		}
		if !background.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}

func (r *Runner) handle(ctx context.Context, id string) (*Handle, error) {
	return using(ctx, r, toReadRecords, func(c *call) (*Handle, error) {
		h := &Handle{id: id, store: c.session.StoreName, state: c.session.State, call: c, log: localLog(c.session, id), silence: silence}
		runtime.AddCleanup(h, func(closeStore func()) { closeStore() }, c.session.KeepStore())
		return h, nil
	})
}

// ID returns the run's ID.
func (h *Handle) ID() string { return h.id }

// Info returns what the store says of the run now.
func (h *Handle) Info(ctx context.Context) (RunInfo, error) {
	info, _, err := h.describe(ctx)
	return info, err
}

// Wait waits for the run to end, and returns what [Runner.Apply] would have.
// This module's errors match with [errors.Is] and [errors.As] as they did where
// they happened. A plan's result has the outcome [Planned].
//
// The result's Plan cannot be shown or applied. Outputs, and the details of
// Terraform's errors, come only on the supervisor's machine or with [Options.StoreLog].
//
// Three errors are not the run's own, and [RunInfo.Outcome] tells them apart: that
// of ctx, one from the store, and [ErrRunSilent], after a minute with no heartbeat.
func (h *Handle) Wait(ctx context.Context) (*Result, error) {
	if h.log.Exists() && h.log.Follow(ctx, nil) == nil {
		if h.supervisor != nil {
			<-h.supervisor.Exited // which follows at once
		}
		if end, ok := decodeEnding(h.log.Ending()); ok {
			return end.Result, end.Error.err()
		}
	}
	end, err := h.poll(ctx, func(RunInfo) error { return nil })
	if err != nil {
		return nil, err
	}
	return end.Result, end.Error.err()
}

func (h *Handle) read(ctx context.Context) (ledger.Run, error) {
	rec, err := h.call.session.Ledger.Run(ctx, h.id)
	if err == nil && rec.ID == "" {
		err = fmt.Errorf("%w: %s is not on record for %s in %s; check the state and the store, and list the runs",
			ErrNoRun, h.id, h.state, h.store)
	}
	return rec, err
}

func (h *Handle) describe(ctx context.Context) (RunInfo, *ending, error) {
	rec, err := h.read(ctx)
	if err != nil {
		return RunInfo{}, nil, err
	}
	var gone bool
	if h.log.Exists() {
		gone, _ = h.log.Closed()
	}
	return h.call.describe(ctx, rec, gone)
}

const followInterval = time.Second

// poll reads the run from the store until it has ended, and shows each reading
// to see, the last included. Silence is measured on our own clock.
func (h *Handle) poll(ctx context.Context, see func(RunInfo) error) (*ending, error) {
	var beat, heard time.Time
	for pause := followInterval / 16; ; pause = min(2*pause, followInterval) {
		began := time.Now()
		info, end, err := h.describe(ctx)
		if err == nil {
			err = see(info)
		}
		switch {
		case err != nil || end != nil:
			return end, err
		// If our own read was slow, the silence may not be the run's.
		case !info.LastHeartbeat.Equal(beat), time.Since(began) > ledger.RunBeat:
			beat = info.LastHeartbeat
			heard = time.Now()
		case time.Since(heard) > h.silence:
			return nil, fmt.Errorf("%w: the last heartbeat of %s was at %s. It may be dead, paused or cut off from the store; check the lock",
				ErrRunSilent, plain.Line(cmp.Or(info.From, h.id)), beat.Format(time.RFC3339))
		}
		if !background.Sleep(ctx, pause) {
			return nil, ctx.Err()
		}
	}
}

package safeapply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tfsafe/tfsafe/statelock"
)

// mayRecover reports whether err is an incident that [Options.Recover] might clear. A
// person's hold is none, and only a person knows which version of a lost state is right.
func (r *Runner) mayRecover(err error) bool {
	if !r.opts.Reclaim || r.opts.Recover == nil {
		return false
	}
	if held, ok := errors.AsType[*HoldError](err); ok {
		return !slices.ContainsFunc(held.Holds, func(h Hold) bool { return h.Cause == HoldManual || h.Cause == HoldStateLost })
	}
	failure, ok := errors.AsType[*TerraformError](err)
	return ok && failure.Command == "init" && statelock.Diagnose(failure.stderr).TornDigest
}

// recoverFrom returns nil once the incident behind stopped is over. The caller must not
// have its turn, since the steps of a recovery take their own.
func (r *Runner) recoverFrom(ctx context.Context, out *reporter, stopped error) error {
	out.Notice("An earlier run left an incident. Recovering all that needs no person.")
	opts, settings := r.opts, r.backendSettings()
	opts.BackendConfig, opts.BackendConfigFiles = settings.Values, settings.Files
	opts.VarValues = asVarValues(r.values)
	opts.Origin = &r.origin
	// Its plans are not this run's, but its waits and its troubles are.
	opts.Output, opts.Logger = nil, nil
	opts.OnEvent = func(e Event) {
		switch e.Type {
		case EventWarning:
			out.sendOpening(e) // this run may have given the same
		case EventQueued, EventWaiting, EventLockLost, EventHoldPlaced:
			out.send(e)
		}
	}
	opts.ShowDiff, opts.StoreLog = false, false
	opts.Policy = Policy{}

	steps, err := r.opts.Recover(ctx, r.terraform.Dir(), &opts)
	for _, step := range steps {
		out.Notice("Recovery: %s.", step)
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return fmt.Errorf("%w. This run could not recover by itself: %w", stopped, err)
}

package safeapply

import (
	"context"
	"errors"
	"strings"

	"github.com/tfsafe/tfsafe/statelock"
)

// failure explains why Terraform did not succeed.
func (x *execution) failure(ctx context.Context) error {
	if ctx.Err() == nil && (x.seen.lockedBy.IsZero() || !x.isApply) {
		if err := x.failureToStart(); err != nil {
			return err
		}
	}
	command := "plan"
	if x.isApply {
		command = "apply"
	}
	failure := newTerraformError(ctx, command, x.exit, x.seen.errors)
	if x.seen.interrupts > 0 && ctx.Err() == nil {
		failure.causes = append(failure.causes, context.Canceled) // by a signal that we never saw
	}
	if x.exit.Killed || x.seen.releasing != nil && !x.seen.releasing.Lost {
		failure.causes = append(failure.causes, ErrUnlockFailed)
	}
	return failure
}

func (x *execution) failureToStart() error {
	waited := x.exited.Sub(x.spawned)
	if race, ok := errors.AsType[*lostRaceError](x.withdrawn); ok {
		race.waited = waited
		return race
	}
	if hold, ok := errors.AsType[*HoldError](x.withdrawn); ok {
		return hold
	}
	if d := x.seen.acquiring; d != nil && d.Kind == statelock.Permission {
		return &LockError{Kind: d.Kind, detail: d.Message}
	} else if d != nil && d.Kind == statelock.Contention {
		race := &lostRaceError{obstacle: obstacle{id: "unnamed", description: "the lock", lock: d.Lock}, waited: waited}
		if d.Lock != nil {
			race.id = d.Lock.ID
		}
		return race
	}
	for _, d := range x.seen.errors {
		if err := refusalIn(d); err != nil {
			return err
		}
	}
	return nil
}

// refusalIn recognises the checks that Terraform makes on a saved plan.
func refusalIn(d Diagnostic) error {
	switch {
	case d.Summary == "Saved plan is stale":
		return refusePlan(ErrPlanStale, "the state has changed since it was made; plan again")
	case d.Summary == "Saved plan does not match the given state":
		return refusePlan(ErrOtherLineage, "the state was replaced by one of another lineage since it was made; find out why before planning again")
	case strings.HasPrefix(d.Summary, "Saving a generated plan is currently not supported"):
		return ErrRemoteExecution
	}
	return nil
}

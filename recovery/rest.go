package recovery

import (
	"context"
	"errors"
	"fmt"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/safeapply"
)

// examineAtRest is examine for a step that acts on the evidence. It refuses
// while anything may write, since the evidence would then be out of date.
func (r *Reconciler) examineAtRest(ctx context.Context) (*incident, error) {
	return r.identifyAnd(ctx, func(in *incident) error {
		if err := in.refuseIfLocked(ctx); err != nil {
			return err
		}
		if err := in.endLeftovers(ctx); err != nil {
			return err
		}
		if err := in.gather(ctx); err != nil {
			return err
		}
		return refuseIfActive(in.active)
	})
}

func (in *incident) judge() holder.Judge {
	return holder.Judge{Session: in.site, Probes: in.opts.Runner.Probes, ProbeTimeout: in.opts.Runner.ProbeTimeout}
}

func (in *incident) refuseIfLocked(ctx context.Context) (err error) {
	if err := in.site.Backend.CheckLocking(); err != nil {
		return err
	}
	judge := in.judge()
	if judge.Session, err = in.site.OrContending(ctx); err != nil {
		return err
	}
	found, err := judge.Current(ctx)
	if err != nil || found.Lock == nil || found.Verdict != liveness.Dead && !holder.MayWrite(found.Lock) {
		return err
	}
	verdict := map[liveness.Verdict]string{liveness.Alive: "is alive", liveness.Dead: "is dead", liveness.Unknown: "may be alive or dead"}[found.Verdict]
	return fmt.Errorf("%w: the lock belongs to %s, which %s. Let it finish or, if it has ended, remove its lock (`tfsafe status`, then `tfsafe unlock`)",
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

func refuseIfActive(runs []ledger.Attempt) error {
	if len(runs) == 0 {
		return nil
	}
	return ErrApplyRunning.because("let run %s by %s finish first", runs[0].ID, runs[0].Who)
}

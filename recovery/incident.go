package recovery

import (
	"cmp"
	"context"

	"github.com/tfsafe/tfsafe/internal/bridge"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/safeapply"
)

// An incident is one step's view of the state: where it is, and the evidence as the step found it.
type incident struct {
	*Reconciler
	call bridge.Call
	site *evidence.Site
	ev   *evidence.Evidence
}

// examine opens the state and loads the evidence. Call done after use.
func (r *Reconciler) examine(ctx context.Context) (*incident, error) {
	in, err := r.open(ctx)
	if err != nil {
		return nil, err
	}
	if err := in.load(ctx); err != nil {
		in.done(ctx)
		return nil, err
	}
	return in, nil
}

// examineAtRest is examine for a step that acts on the evidence. It refuses
// while anything may write, since the evidence would then be out of date.
func (r *Reconciler) examineAtRest(ctx context.Context) (*incident, error) {
	in, err := r.openReady(ctx, func(ctx context.Context, in *incident) error {
		_, err := in.clearTheWay(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := in.loadAtRest(ctx); err != nil {
		in.done(ctx)
		return nil, err
	}
	return in, nil
}

func (in *incident) load(ctx context.Context) (err error) {
	options := evidence.Options{Logs: in.givenLogs, Since: in.opts.Since, Probes: in.opts.Runner.Probes, ProbeTimeout: in.opts.Runner.ProbeTimeout}
	in.ev, err = in.site.Load(ctx, options)
	if err == nil || !tfcli.AdvisesInit(err) {
		return err
	}
	// An init that was cut short leaves a directory that only looks initialised.
	if err := in.runner.Init(ctx, nil); err != nil {
		return err
	}
	in.ev, err = in.site.Load(ctx, options)
	return err
}

func (in *incident) loadAtRest(ctx context.Context) error {
	if err := in.load(ctx); err != nil {
		return err
	}
	return refuseIfActive(in.ev.Active)
}

func refuseIfActive(runs []ledger.Attempt) error {
	if len(runs) == 0 {
		return nil
	}
	return ErrApplyRunning.because("let run %s by %s finish first", runs[0].ID, runs[0].Who)
}

func (in *incident) by() string { return cmp.Or(in.opts.By, proc.Who()) }

func (in *incident) audit(ctx context.Context, entry ledger.AuditEntry) (string, error) {
	return in.site.Ledger.Audit(ctx, in.sign(entry))
}

// sign names whoever decides, and masks the secrets that an address or an ID may hold.
func (in *incident) sign(entry ledger.AuditEntry) ledger.AuditEntry {
	entry.By = in.by()
	entry.Reason = in.site.Redact(entry.Reason)
	entry.Detail = in.site.Redact(entry.Detail)
	return entry
}

func publicHolds(stored []ledger.Hold) []safeapply.Hold {
	holds := make([]safeapply.Hold, len(stored))
	for i, h := range stored {
		holds[i] = safeapply.Hold{ID: h.ID, Cause: safeapply.HoldCause(h.Cause), By: h.By, Reason: h.Reason, Since: h.Since, Until: h.Until, RunID: h.RunID}
	}
	return holds
}

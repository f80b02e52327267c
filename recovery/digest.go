package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/deployed"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/scratch"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

// clockSkew is how far a run's clock may be ahead of the bucket's.
const clockSkew = time.Minute

// mendDigest makes a state readable that a dead run saved without its digest, and reports
// whether it did. The caller has seen that no writer has the lock.
func (in *incident) mendDigest(ctx context.Context) (mended bool, err error) {
	digester, ok := in.site.Inspector.(statelock.Digester)
	if !ok {
		return false, nil
	}
	err = digester.MendDigest(ctx, func(state statelock.StateVersion) error {
		mended = true
		author, err := in.authorOf(ctx, state)
		if err != nil {
			return err
		}
		if in.opts.DryRun {
			return ErrTornDigest.because("run %s saved the state and then stopped. Without a dry run, this step mends that first", author)
		}
		detail := fmt.Sprintf("for serial %d, sha256 %s, which run %s saved", tfstate.ReadHeader(state.Data).Serial, tfcli.Digest(state.Data), author)
		_, err = in.audit(ctx, ledger.AuditEntry{Action: "recover_digest", Detail: detail})
		return err
	})
	return mended && err == nil, err
}

// authorOf returns the ID of the dead run that saved a state. The digest exists to catch a
// state that was swapped or rolled back, so anything less than that is refused.
func (in *incident) authorOf(ctx context.Context, state statelock.StateVersion) (runID string, err error) {
	refuse := func(why string) error {
		return ErrTornDigest.because("%s. Check that the state is the right one, and that no writer is running. Then delete "+
			"the item whose LockID is BUCKET/KEY-md5, and make a report", why)
	}
	blocks, err := holder.ReadBlocks(ctx, in.site.Ledger, "")
	if err := errors.Join(err, refuseIfActive(blocks.Active)); err != nil {
		return "", err
	}
	record, err := deployed.In(in.site.Store, in.site.State.Key()).Read(ctx)
	if err != nil {
		return "", err
	}
	header := tfstate.ReadHeader(state.Data)
	// The header is all that an encrypted state shows, and the count does not matter to a state that has one.
	if header.Lineage == "" || record.Lost(deployed.State{Lineage: header.Lineage, Serial: header.Serial, Resources: 1}) != nil {
		return "", refuse("the state is gone, or is not a later version of the one that was deployed")
	}
	for _, hold := range blocks.Holds {
		switch {
		case hold.Cause == ledger.Manual:
			continue
		case hold.RunID == "" || hold.Cause == ledger.LockLost:
			return "", refuse("a writer that kept no record may have saved it")
		}
		run, _, err := in.site.Ledger.FindAttempt(ctx, hold.RunID)
		if err != nil {
			return "", err
		}
		// A hold that was placed comes from the run itself, or from whoever judged it and removed its lock.
		isSilent := hold.Implied && slices.ContainsFunc(blocks.Silent, func(a ledger.Attempt) bool { return a.ID == run.ID })
		if isSilent && !in.hasEnded(ctx, run) {
			return "", refuse("run " + run.ID + " is silent, and may be about to write it")
		}
		if mayHaveSaved(run, header, state.Modified) {
			runID = run.ID
		}
	}
	if runID == "" {
		return "", refuse("no held run can have saved this version")
	}
	return runID, nil
}

// mayHaveSaved goes by time alone for a run that has no base: a first apply, an encrypted plan, or a step of recovery.
func mayHaveSaved(run ledger.Attempt, header tfstate.Header, saved time.Time) bool {
	if run.ID == "" || saved.Before(run.Started.Add(-clockSkew)) {
		return false
	}
	base := run.Base
	return base == nil || base.Lineage == "" || base.Lineage == header.Lineage && header.Serial > base.Serial
}

// isTornInit reports whether init failed over the digest, as it does in a fresh checkout.
func isTornInit(err error) bool {
	failure, ok := errors.AsType[*safeapply.TerraformError](err)
	return ok && failure.Command == "init" && statelock.Diagnose(err.Error()).TornDigest
}

// withoutInit calls use with a state whose directory cannot be initialised. Init records the backend
// before it reads the state, and that record is enough to reach the lock, the digest and the store.
func (r *Reconciler) withoutInit(ctx context.Context, use func(*incident) error) error {
	dataDir, cleanUp, err := scratch.Dir("backend")
	if err != nil {
		return err
	}
	defer cleanUp()
	opts := r.opts.Runner
	settings := &safeapply.InitOptions{BackendConfig: opts.BackendConfig, BackendConfigFiles: opts.BackendConfigFiles}
	bare := *r
	// Without settings, the init that has just failed left its record. With them, it is taken back.
	if len(settings.BackendConfig)+len(settings.BackendConfigFiles) > 0 {
		opts.BackendConfig = nil
		opts.BackendConfigFiles = nil
		opts.Env = overlay(opts.Env, map[string]string{"TF_DATA_DIR": dataDir})
		bare.runner, err = r.newRunner(r.dir, &opts)
		if err != nil {
			return err
		}
		if err := bare.runner.Init(ctx, settings); err != nil && !isTornInit(err) {
			return err
		}
	}
	in, err := bare.open(ctx)
	if err != nil {
		return err
	}
	defer in.done(ctx)
	return use(in)
}

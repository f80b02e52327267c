package recovery

import (
	"context"
	"fmt"
	"slices"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/safeapply"
)

// Pushed describes the state that [Reconciler.Push] uploaded, or would.
type Pushed struct {
	// RunID is the apply that could not save it. It is empty for a lost state that was restored.
	RunID   string `json:"run_id"`
	Source  string `json:"source"`
	Objects int    `json:"objects"`
	// Already is true if the backend had it, so that nothing was uploaded.
	Already bool `json:"already"`
}

// Push uploads the state that a tfsafe apply could not save, from the store or from its
// errored.tfstate. If anyone else has written since that apply read the state, Push
// returns [ErrStateMoved]: use [Reconciler.Merge] then. The hold stays until
// [Reconciler.Verify].
//
// If applies are on hold because the state is lost, and it is absent or empty, Push restores the
// newest version of its lineage.
func (r *Reconciler) Push(ctx context.Context) (*Pushed, error) {
	in, err := r.examineAtRest(ctx)
	if err != nil {
		return nil, err
	}
	defer in.done(ctx)
	if c := in.ev.Restorable(); c != nil {
		if !r.opts.DryRun {
			err = in.restore(ctx, c)
		}
		if err != nil {
			return nil, err
		}
		return &Pushed{Source: c.Source, Objects: len(c.Entries)}, nil
	}
	c := unsavedState(in.ev)
	if c != nil && len(c.Entries) > 0 && c.Lineage == in.ev.Current.Lineage && c.Content == in.ev.Current.Content && !isAtBase(in.ev, c.Run) {
		return &Pushed{RunID: c.Run.ID, Source: c.Source, Objects: len(c.Entries), Already: true}, nil
	}
	unsaved, err := pushableState(in.ev)
	if err != nil {
		return nil, err
	}
	pushed := &Pushed{RunID: unsaved.Run.ID, Source: unsaved.Source, Objects: len(unsaved.Entries)}
	if r.opts.DryRun {
		return pushed, nil
	}
	document, err := unsaved.Encode()
	if err != nil {
		return nil, err
	}
	if _, err := in.preserve(ctx); err != nil {
		return nil, err
	}
	detail := fmt.Sprintf("%s, sha256 %s, over serial %d", unsaved.Source, unsaved.Digest, in.ev.Current.Serial)
	decision := ledger.AuditEntry{Action: "recover_push", Detail: detail}
	err = in.change(ctx, decision, func(ctx context.Context, tf *tfcli.Editor) error {
		return in.replaceState(ctx, tf, document, nil)
	})
	if err != nil {
		return nil, err
	}
	return pushed, nil
}

// unsavedState returns the latest state that a known apply failed to save, or nil.
func unsavedState(ev *evidence.Evidence) *evidence.Copy {
	for _, c := range slices.Backward(ev.Copies) {
		if c.Kind == ErroredState && !c.Unreadable && !c.Background && c.Run != nil && c.Run.Base != nil {
			return c
		}
	}
	return nil
}

func pushableState(ev *evidence.Evidence) (*evidence.Copy, error) {
	unsaved := unsavedState(ev)
	switch {
	case unsaved == nil && ev.Loss != nil:
		return nil, ErrNothingToPush.advising(StepReport, "%s", lossDoubt(ev).advice())
	case unsaved == nil && slices.ContainsFunc(ev.Copies, func(c *evidence.Copy) bool { return c.Kind == ErroredState }):
		return nil, ErrNothingToPush.advising(StepMerge,
			"an errored state was found, but it is unreadable, or nothing records which version its apply started from. Merge it instead")
	case unsaved == nil:
		return nil, ErrNothingToPush.advising(StepReport, "no held apply left one. Use the store that the apply used, or see the report")
	case !isAtBase(ev, unsaved.Run) && !isAtCheckpointOf(ev, unsaved):
		return nil, ErrStateMoved.advising(StepMerge, "run %s read serial %d, and another version, with serial %d, is there now. A push would erase it. "+
			"Merge the two, or adopt what is missing",
			unsaved.Run.ID, unsaved.Run.Base.Serial, ev.Current.Serial)
	}
	return unsaved, nil
}

func isAtBase(ev *evidence.Evidence, run *ledger.Attempt) bool {
	base := tfstate.File{Lineage: run.Base.Lineage, Serial: run.Base.Serial}
	if base.Serial == 0 { // a first apply, whose plan has no lineage to compare
		return ev.Current.Serial == 0 && len(ev.Current.Entries) == 0
	}
	// With two writers, one serial can stand for two states.
	return base.SameRevision(ev.Current.File) && !slices.ContainsFunc(publicVersions(ev), func(v Version) bool { return v.Current && v.Forked })
}

// isAtCheckpointOf reports whether the current state is one that the same apply
// saved on its way, as resources finished. It is if the apply kept its
// lock, the state shows its work, and the two differ only in what it did afterwards.
func isAtCheckpointOf(ev *evidence.Evidence, unsaved *evidence.Copy) bool {
	lostLock := slices.ContainsFunc(ev.Holds, func(h ledger.Hold) bool { return h.Cause == ledger.LockLost })
	if now := ev.Current; lostLock || now.Lineage != unsaved.Lineage || now.Serial <= unsaved.Run.Base.Serial || now.Serial >= unsaved.Serial {
		return false
	}
	// touched has the objects that the apply worked on, and each address with no ID.
	touched := map[evidence.Key]bool{}
	showsWork := false
	for _, e := range ev.Runs[slices.IndexFunc(ev.Runs, func(r evidence.Apply) bool { return r.Run.ID == unsaved.Run.ID })].Journal {
		// A journal stops when the store fails, so a create that it only planned may have been done.
		if e.Step != ledger.Planned || ev.Current.Instances[e.Address] == nil && safeapply.Action(e.Action) == safeapply.ActionCreate {
			touched[evidence.Key{Address: e.Address, ID: e.ID}] = true
			touched[evidence.Key{Address: e.Address}] = true
			showsWork = showsWork || e.Step == ledger.Completed && tfstate.Same(ev.Current.Instances[e.Address], unsaved.Instances[e.Address])
		}
	}
	return showsWork && !slices.ContainsFunc(tfstate.Differences(ev.Current.File, unsaved.File), func(address string) bool {
		return !touched[evidence.Key{Address: address, ID: ev.Current.IDAt(address)}]
	})
}

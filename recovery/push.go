package recovery

import (
	"context"
	"fmt"
	"slices"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfstate"
)

// Pushed describes the state that [Reconciler.Push] uploaded, or would.
type Pushed struct {
	// RunID is the apply that could not save it.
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
func (r *Reconciler) Push(ctx context.Context) (*Pushed, error) {
	in, err := r.examineAtRest(ctx)
	if err != nil {
		return nil, err
	}
	defer in.site.Close()
	if c := in.unsavedState(); c != nil && len(c.Entries) > 0 && c.Lineage == in.current.Lineage && c.Content == in.current.Content && !in.isAtBase(c.run) {
		return &Pushed{RunID: c.run.ID, Source: c.source, Objects: len(c.Entries), Already: true}, nil
	}
	unsaved, err := in.pushableState()
	if err != nil {
		return nil, err
	}
	pushed := &Pushed{RunID: unsaved.run.ID, Source: unsaved.source, Objects: len(unsaved.Entries)}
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
	detail := fmt.Sprintf("%s, sha256 %s, over serial %d", unsaved.source, tfcli.Digest(unsaved.data), in.current.Serial)
	err = in.change(ctx, operationPush, ledger.AuditEntry{Action: "recover_push", Detail: detail}, func(edit *tfcli.Edit) error {
		return in.replaceState(ctx, edit, document, nil)
	})
	if err != nil {
		return nil, err
	}
	return pushed, nil
}

// unsavedState returns the latest state that a known apply failed to save, or nil.
func (in *incident) unsavedState() *stateCopy {
	for _, c := range slices.Backward(in.copies) {
		if c.kind == ErroredState && !c.ignored && !c.background && c.run != nil && c.run.Base != nil {
			return c
		}
	}
	return nil
}

func (in *incident) pushableState() (*stateCopy, error) {
	unsaved := in.unsavedState()
	switch {
	case unsaved == nil && slices.ContainsFunc(in.copies, func(c *stateCopy) bool { return c.kind == ErroredState }):
		return nil, ErrNothingToPush.because("an errored state was found, but it is unreadable, or nothing records which version its apply started from. Merge it instead (`tfsafe recover merge`)")
	case unsaved == nil:
		return nil, ErrNothingToPush.because("no held apply left one. Use the store that the apply used, or see `tfsafe recover report`")
	case !in.isAtBase(unsaved.run) && !in.isAtCheckpointOf(unsaved):
		return nil, ErrStateMoved.because("run %s read serial %d, and another version, with serial %d, is there now. A push would erase it. "+
			"Merge the two (`tfsafe recover merge`), or import what is missing (`tfsafe recover adopt`)",
			unsaved.run.ID, unsaved.run.Base.Serial, in.current.Serial)
	}
	return unsaved, nil
}

func (in *incident) isAtBase(run *ledger.Attempt) bool {
	base := tfstate.File{Lineage: run.Base.Lineage, Serial: run.Base.Serial}
	if base.Serial == 0 { // a first apply, whose plan has no lineage to compare
		return in.current.Serial == 0 && len(in.current.Entries) == 0
	}
	// With two writers, one serial can stand for two states.
	return base.SameRevision(in.current.File) && !slices.ContainsFunc(in.versions(), func(v Version) bool { return v.Current && v.Forked })
}

// isAtCheckpointOf reports whether the current state is one that the same apply
// saved on its way, as Terraform does every 20 seconds. It is if the apply kept its
// lock, the state shows its work, and the two differ only in what it did afterwards.
func (in *incident) isAtCheckpointOf(unsaved *stateCopy) bool {
	lostLock := slices.ContainsFunc(in.holds, func(h ledger.Hold) bool { return h.Cause == ledger.LockLost })
	if now := in.current; lostLock || now.Lineage != unsaved.Lineage || now.Serial <= unsaved.run.Base.Serial || now.Serial >= unsaved.Serial {
		return false
	}
	// touched has the objects that the apply worked on, and each address with no ID.
	touched, showsWork := map[objectKey]bool{}, false
	for _, e := range in.runs[slices.IndexFunc(in.runs, func(r journalledRun) bool { return r.Run.ID == unsaved.run.ID })].Journal {
		if e.Step != ledger.Planned {
			touched[objectKey{e.Address, e.ID}], touched[objectKey{address: e.Address}] = true, true
			showsWork = showsWork || e.Step == ledger.Completed && tfstate.Same(in.current.Instances[e.Address], unsaved.Instances[e.Address])
		}
	}
	return showsWork && !slices.ContainsFunc(tfstate.Differences(in.current.File, unsaved.File), func(address string) bool {
		return !touched[objectKey{address, idOf(in.current.Instances[address])}]
	})
}

package recovery

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/terraform"
	"github.com/tfsafe/tfsafe/recovery/internal/statefile"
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

// Push uploads the state that a tfsafe apply could not save, from the store or
// from its errored.tfstate. It returns [ErrStateMoved] if anyone, that apply
// included, has written since the apply read the state: the objects are then
// for [Reconciler.Adopt]. The hold stays until [Reconciler.Verify].
func (r *Reconciler) Push(ctx context.Context) (*Pushed, error) {
	in, err := r.examineAtRest(ctx)
	if err != nil {
		return nil, err
	}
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
	if _, err := in.preserve(ctx); err != nil {
		return nil, err
	}
	detail := fmt.Sprintf("%s, sha256 %s, over serial %d", unsaved.source, terraform.Digest(unsaved.data), in.current.Serial)
	err = in.change(ctx, ledger.AuditEntry{Action: "recover_push", Detail: detail}, func(lockTimeout time.Duration) error {
		return in.upload(ctx, unsaved, lockTimeout)
	})
	if err != nil {
		return nil, err
	}
	return pushed, nil
}

// unsavedState returns the latest state that a known apply failed to save, or nil.
func (in *incident) unsavedState() *stateCopy {
	for _, c := range slices.Backward(in.copies) {
		if c.kind == ErroredState && !c.ignored && c.run != nil && c.run.Base != nil {
			return c
		}
	}
	return nil
}

func (in *incident) pushableState() (*stateCopy, error) {
	unsaved := in.unsavedState()
	switch {
	case unsaved == nil && slices.ContainsFunc(in.copies, func(c *stateCopy) bool { return c.kind == ErroredState }):
		return nil, ErrNothingToPush.because("an errored state was found, but it is unreadable, or nothing records which version its apply started from. Use `tfsafe recover report` and adopt its objects")
	case unsaved == nil:
		return nil, ErrNothingToPush.because("no held apply left one. Use the store that the apply used, or see `tfsafe recover report`")
	case !in.isAtBase(unsaved.run):
		return nil, ErrStateMoved.because("run %s read serial %d, and another version, with serial %d, is there now. A push would erase it; use `tfsafe recover adopt`",
			unsaved.run.ID, unsaved.run.Base.Serial, in.current.Serial)
	}
	return unsaved, nil
}

func (in *incident) isAtBase(run *ledger.Run) bool {
	base := statefile.File{Lineage: run.Base.Lineage, Serial: run.Base.Serial}
	if base.Serial == 0 { // a first apply, whose plan has no lineage to compare
		return in.current.Serial == 0 && len(in.current.Entries) == 0
	}
	// With two writers, one serial can stand for two states.
	return base.SameRevision(in.current.File) && !slices.ContainsFunc(in.versions(), func(v Version) bool { return v.Current && v.Forked })
}

// upload sends the state under the very next serial. Failed writes have raised
// its own, and Terraform lets any higher serial win. This way, Terraform
// refuses under the lock if someone has written since we looked.
func (in *incident) upload(ctx context.Context, unsaved *stateCopy, lockTimeout time.Duration) error {
	data, err := statefile.WithSerial(unsaved.data, in.current.Serial+1)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "tfsafe-push-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "unsaved.tfstate")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		return err
	}
	err = in.tf.StatePush(ctx, path, lockTimeout)
	if err != nil && (strings.Contains(err.Error(), "cannot import state") || strings.Contains(err.Error(), "cannot overwrite existing state")) {
		return ErrStateMoved.because("someone wrote it just before the push, which was refused. Start again with `tfsafe recover report`")
	}
	return err
}

package recovery

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
)

const startAgain = "Start again from the report"

// refuseIfMoved checks that the state is still the one that was examined.
func (in *incident) refuseIfMoved(ctx context.Context, tf *tfcli.CLI) error {
	now, err := in.site.Pull(ctx, tf)
	if err == nil && (now.Serial != in.ev.Current.Serial || now.Content != in.ev.Current.Content) {
		return ErrStateMoved.advising(StepReport, "someone wrote it during this step. %s", startAgain)
	}
	return err
}

// replaceState writes a document over the state that was examined, and over no
// other. closes are the doubts that this settles.
//
// Terraform lets any higher serial win, so the document goes under the very next
// one. Terraform then refuses, under the lock, if anyone has written since.
func (in *incident) replaceState(ctx context.Context, tf *tfcli.Editor, document []byte, closes []evidence.Closure) error {
	document, err := tfstate.WithSerial(document, in.ev.Current.Serial+1)
	if err != nil {
		return err
	}
	// A writer that has lost its lock can write a serial that is no higher.
	if err := in.refuseIfMoved(ctx, tf.CLI); err != nil {
		return err
	}
	return in.writeState(ctx, tf, document, closes)
}

// writeState records a write before it makes it, so that the step can be killed at any point and run again.
func (in *incident) writeState(ctx context.Context, tf *tfcli.Editor, document []byte, closes []evidence.Closure) error {
	file, err := in.site.Open(ctx, document)
	if err != nil {
		return err
	}
	if err := in.site.UpdateReconciled(ctx, func(r *evidence.Reconciled) { r.Intend(in.ev.Current.File, file, closes) }); err != nil {
		return err
	}
	began := time.Now()
	if err := push(ctx, tf, document); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), confirmTimeout)
	defer cancel()
	return in.confirmWrite(ctx, tf.CLI, file, began)
}

func push(ctx context.Context, tf *tfcli.Editor, document []byte) error {
	err := tf.Push(ctx, document)
	if err != nil && (strings.Contains(err.Error(), "cannot import state") || strings.Contains(err.Error(), "cannot overwrite existing state")) {
		return ErrStateMoved.advising(StepReport, "someone wrote it just before the push, which was refused. %s", startAgain)
	}
	return err
}

// confirmTimeout bounds the reads that follow a write, which cannot be cancelled.
const confirmTimeout = 2 * time.Minute

func (in *incident) confirmWrite(ctx context.Context, tf *tfcli.CLI, written tfstate.File, began time.Time) error {
	now, err := in.site.Pull(ctx, tf)
	switch {
	case err != nil:
		return fmt.Errorf("the state was written, but: %w", err)
	case now.Content != written.Content:
		return ErrStateMoved.advising(StepReport, "it was written, and then someone wrote over it. %s", startAgain)
	}
	if err := in.site.UpdateReconciled(ctx, func(r *evidence.Reconciled) { r.Confirm(now.File) }); err != nil {
		return fmt.Errorf("the state was written, but: %w", err)
	}
	if in.overwroteAnother(ctx, now, began) {
		return ErrStateMoved.advising(StepReport,
			"it was written, over a version that a writer without the lock had just saved. The bucket has that one. %s", startAgain)
	}
	return nil
}

// overwroteAnother looks for a version between the one that was examined and
// ours. If the bucket cannot say, the next step names that.
func (in *incident) overwroteAnother(ctx context.Context, ours *evidence.Copy, began time.Time) bool {
	versions, _ := in.site.VersionsSince(ctx, began)
	var foundOurs bool
	for _, v := range slices.Backward(versions) {
		data, err := v.Read(ctx)
		if err != nil {
			return false
		}
		if foundOurs {
			previous, err := in.site.Open(ctx, data)
			return err == nil && len(tfstate.Differences(previous, in.ev.Current.File)) > 0
		}
		header := tfstate.ReadHeader(data)
		foundOurs = header.Serial == ours.Serial && header.Lineage == ours.Lineage
	}
	return false
}

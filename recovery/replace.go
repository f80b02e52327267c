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
	"github.com/tfsafe/tfsafe/statelock"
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
// other. note, which may be nil, records what that settles.
//
// Terraform lets any higher serial win, so the document goes under the very next
// one. Terraform then refuses, under the lock, if anyone has written since.
func (in *incident) replaceState(ctx context.Context, tf *tfcli.Editor, document []byte, note func(*evidence.Reconciled)) error {
	document, err := tfstate.WithSerial(document, in.ev.Current.Serial+1)
	if err != nil {
		return err
	}
	// A writer that has lost its lock can write a serial that is no higher.
	if err := in.refuseIfMoved(ctx, tf.CLI); err != nil {
		return err
	}
	began := time.Now()
	err = tf.Push(ctx, document)
	if err != nil && (strings.Contains(err.Error(), "cannot import state") || strings.Contains(err.Error(), "cannot overwrite existing state")) {
		return ErrStateMoved.advising(StepReport, "someone wrote it just before the push, which was refused. %s", startAgain)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), confirmTimeout)
	defer cancel()
	return in.confirmWrite(ctx, tf.CLI, document, began, note)
}

// confirmTimeout bounds the reads that follow a write, which cannot be cancelled.
const confirmTimeout = 2 * time.Minute

func (in *incident) confirmWrite(ctx context.Context, tf *tfcli.CLI, document []byte, began time.Time, note func(*evidence.Reconciled)) error {
	written, err := tfstate.Parse(document)
	if err != nil {
		return err
	}
	now, err := in.site.Pull(ctx, tf)
	switch {
	case err != nil:
		return fmt.Errorf("the state was written, but: %w", err)
	case now.Content != written.Content:
		return ErrStateMoved.advising(StepReport, "it was written, and then someone wrote over it. %s", startAgain)
	}
	err = in.site.UpdateReconciled(ctx, func(r *evidence.Reconciled) {
		r.Writes = append(r.Writes, evidence.OwnWrite{Over: in.ev.Current.Fingerprint(), Result: now.Fingerprint()})
		if note != nil {
			note(r)
		}
	})
	if err != nil {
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
	i := slices.IndexFunc(versions, func(v statelock.StateVersion) bool { return tfstate.ReadHeader(v.Data).Serial == ours.Serial })
	if i < 1 {
		return false
	}
	previous, err := in.site.Open(ctx, versions[i-1].Data)
	return err == nil && previous.Content != in.ev.Current.Content
}

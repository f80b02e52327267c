package recovery

import (
	"context"
	"fmt"
	"slices"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
)

// lossDoubt says what was lost, and the way back.
func lossDoubt(ev *evidence.Evidence) Doubt {
	d := Doubt{ID: ev.Loss.ID, Kind: DoubtStateLost, Next: StepDecide}
	var ways []string
	for _, c := range ev.WaysBack() {
		ways = append(ways, fmt.Sprintf("%s (serial %d)", c.Source, c.Serial))
	}
	way := "No later version of that lineage is at hand. Put one back from a backup."
	switch {
	case ev.Restorable() != nil:
		d.Next = StepPush
		way = fmt.Sprintf("That lineage is in %s. Push restores the first.", listSome(ways))
	case len(ways) > 0:
		way = fmt.Sprintf("That lineage is in %s. The state has objects of its own, so merge the two, or put one back yourself.", listSome(ways))
	}
	d.Message = plain.Line(fmt.Sprintf("The state is lost, and the hold stands for no writer: %s. %s", ev.Loss.Reason(), way))
	return d
}

// restore puts a version of a lost state in the place of an absent or empty one.
func (in *incident) restore(ctx context.Context, c *evidence.Copy) error {
	file := c.File
	// A push raises the serial, which must not make an older version pass for the one that was lost.
	if file.Serial < in.ev.Loss.Recorded.Serial && file.Serial > 1 {
		file.Serial--
	}
	if file.Lineage == in.ev.Current.Lineage {
		file.Serial = max(file.Serial, in.ev.Current.Serial+1)
	}
	document, err := file.Encode()
	if err != nil {
		return err
	}
	if _, err := in.preserve(ctx); err != nil {
		return err
	}
	restored := slices.DeleteFunc(slices.Clone(in.ev.Forks), func(f *evidence.Fork) bool { return !f.Lost.Equals(c) })
	detail := fmt.Sprintf("%s, serial %d of lineage %s, in the place of a lost state", c.Source, c.Serial, c.Lineage)
	return in.change(ctx, ledger.AuditEntry{Action: "recover_push", Detail: detail}, func(ctx context.Context, tf *tfcli.Editor) error {
		if err := in.refuseIfMoved(ctx, tf.CLI); err != nil {
			return err
		}
		// Terraform gives a new lineage to whatever is pushed where there is no state, and keeps that of what replaces an empty one.
		if in.ev.Current.Lineage == "" {
			empty, err := tfstate.File{Lineage: file.Lineage}.WithUnknownFieldsOf(file).Encode()
			if err == nil {
				err = push(ctx, tf, empty)
			}
			if err != nil {
				return err
			}
		}
		return in.writeState(ctx, tf, document, in.merged(restored))
	})
}

package recovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/recovery/internal/inventory"
	"github.com/tfsafe/tfsafe/recovery/internal/merge"
)

// Merged is what [Reconciler.Merge] did, or would do. It holds addresses and
// IDs, and no other attribute.
type Merged struct {
	// Forks are those that had work missing from state. With none, nothing was written.
	Forks   []Fork        `json:"forks"`
	Changes []MergeChange `json:"changes"`
	// Conflicts are why nothing was written, if there are any.
	Conflicts []Conflict `json:"conflicts"`
	// Kept and Taken are the addresses for which a side was chosen.
	Kept  []string `json:"kept"`
	Taken []string `json:"taken"`
	// Sources say where lost versions were looked for, and what could not be read.
	Sources []Source `json:"sources"`
}

// A MergeChange is what a merge does to the current state at one address.
type MergeChange struct {
	Address string      `json:"address"`
	Action  MergeAction `json:"action"`
	// ID is that of the entry afterwards, or of the one that is removed.
	ID string `json:"id"`
}

// A MergeAction is a change to an entry in state. It never touches the real object.
type MergeAction string

// The actions.
const (
	MergeRestore   MergeAction = "restore"
	MergeOverwrite MergeAction = "overwrite"
	MergeRemove    MergeAction = "remove"
)

// Merge brings the work in every lost version back into state, entry for entry,
// with all its attributes. It leaves out an object that is confirmed absent.
//
// It writes once, under the lock, and only if the state is still the one that it examined.
// The result may fit neither writer's configuration, so applies are then on hold until
// [Reconciler.Verify].
//
// If the two sides cannot be joined without a person, it writes nothing, and
// returns the result with [ErrConflict]. If it finds nothing to merge, and some evidence could not
// be read, it returns [ErrUnreconciled]. It restores a lost state as [Reconciler.Push] does. opts may be nil.
func (r *Reconciler) Merge(ctx context.Context, opts *MergeOptions) (*Merged, error) {
	choices := newChoices(opts)
	if len(choices) > 0 && r.opts.By == "" {
		return nil, errors.New("choosing a side needs the name of whoever decides")
	}
	in, err := r.examineAtRest(ctx)
	if err != nil {
		return nil, err
	}
	defer in.done(ctx)
	v := inventory.Of(in.ev)
	if _, err := in.check(ctx, v, slices.DeleteFunc(v.Objects(), inventory.IsInState)); err != nil {
		return nil, err
	}
	if c := in.ev.Restorable(); c != nil {
		return in.mergeIntoNothing(ctx, v, c)
	}
	plan := planMerge(in.ev, v, choices.side)
	switch {
	case len(plan.Forks) == 0 && len(in.ev.Gaps) > 0:
		return nil, ErrUnreconciled.advising(StepDecide, "cannot tell whether there is anything to merge. %s", gapDoubt(in.ev.Gaps[0]).advice())
	case len(plan.Forks) == 0:
		return redacted(in, plan.Merged), nil
	case len(plan.Conflicts) > 0:
		merged := redacted(in, plan.Merged)
		return merged, refuseConflicts(merged.Conflicts)
	}
	if err := choices.refuseUnused(slices.Concat(plan.Kept, plan.Taken), in.site.Redact); err != nil {
		return nil, err
	}
	if !r.opts.DryRun {
		if err := in.writeMerge(ctx, plan); err != nil {
			return nil, err
		}
	}
	return redacted(in, plan.Merged), nil
}

// mergeIntoNothing restores a lost state, as [Reconciler.Push] does.
func (in *incident) mergeIntoNothing(ctx context.Context, v *inventory.Inventory, c *evidence.Copy) (*Merged, error) {
	plan := newMergePlan(in.ev)
	plan.state = c.File
	plan.Forks = append(plan.Forks, publicFork(evidence.ForkOf(c), v))
	plan.listChanges(in.ev.Current.File)
	if !in.opts.DryRun {
		if err := in.restore(ctx, c); err != nil {
			return nil, err
		}
		plan.Forks[0].Resolution = ForkMerged
	}
	return redacted(in, plan.Merged), nil
}

type mergePlan struct {
	*Merged
	forks  []*evidence.Fork
	state  tfstate.File
	strays []evidence.Key
}

func newMergePlan(ev *evidence.Evidence) *mergePlan {
	return &mergePlan{Merged: &Merged{
		Forks: []Fork{}, Changes: []MergeChange{}, Conflicts: []Conflict{}, Kept: []string{}, Taken: []string{}, Sources: ev.Sources,
	}}
}

// planMerge joins the open forks to the state, one after another.
func planMerge(ev *evidence.Evidence, v *inventory.Inventory, choose func(address string) merge.Side) *mergePlan {
	plan := newMergePlan(ev)
	if !ev.Current.IsBlank() {
		plan.state = ev.Current.File
	}
	for _, f := range ev.Forks {
		public := publicFork(f, v)
		if public.Resolution != ForkOpen {
			continue
		}
		sides := merge.Fork{Bases: f.Bases, Current: plan.state, Lost: withoutTheAbsent(v, f, plan.state)}
		result := merge.Merge(sides, choose)
		for _, c := range result.Conflicts {
			plan.Conflicts = append(plan.Conflicts, publicConflict(c, sides))
		}
		plan.noteChoices(result, sides)
		plan.Forks = append(plan.Forks, public)
		plan.forks = append(plan.forks, f)
		plan.state = result.State
	}
	if len(plan.forks) > 0 {
		plan.listChanges(ev.Current.File)
	}
	return plan
}

// withoutTheAbsent returns the lost version, without its work on objects that no longer exist.
func withoutTheAbsent(v *inventory.Inventory, f *evidence.Fork, current tfstate.File) tfstate.File {
	instances := maps.Clone(f.Lost.Instances)
	for _, address := range tfstate.Differences(current, f.Lost.File) {
		entries := f.Lost.EntriesAt(address)
		mayExist := slices.ContainsFunc(entries, func(e tfstate.Entry) bool {
			o := v.Find(evidence.Key{Address: address, ID: e.ID})
			return o == nil || o.InState || o.Exists != Absent
		})
		if len(entries) == 0 || mayExist || !f.Changed(address) {
			continue
		}
		instances[address] = current.Instances[address]
		if instances[address] == nil {
			delete(instances, address)
		}
	}
	return f.Lost.With(instances)
}

func (p *mergePlan) noteChoices(result merge.Result, sides merge.Fork) {
	for _, address := range slices.Sorted(maps.Keys(result.Chosen)) {
		loser := sides.Lost
		if result.Chosen[address] == merge.Lost {
			p.Taken = append(p.Taken, address)
			loser = sides.Current
		} else {
			p.Kept = append(p.Kept, address)
		}
		for _, e := range loser.EntriesAt(address) {
			p.strays = append(p.strays, evidence.Key{Address: e.Address, ID: e.ID})
		}
	}
}

func (p *mergePlan) listChanges(current tfstate.File) {
	for _, address := range tfstate.Differences(current, p.state) {
		change := MergeChange{Address: address, Action: MergeOverwrite, ID: p.state.IDAt(address)}
		if current.Instances[address] == nil {
			change.Action = MergeRestore
		} else if p.state.Instances[address] == nil {
			change.Action = MergeRemove
			change.ID = current.IDAt(address)
		}
		p.Changes = append(p.Changes, change)
	}
}

func (p *mergePlan) describe() string {
	var parts []string
	for _, f := range p.Forks {
		parts = append(parts, fmt.Sprintf("%s (%s)", f.ID, f.Source))
	}
	for _, c := range p.Changes {
		parts = append(parts, fmt.Sprint(c.Action, " ", c.Address))
	}
	for _, address := range p.Kept {
		parts = append(parts, "chose the current side for "+address)
	}
	for _, address := range p.Taken {
		parts = append(parts, "chose the lost side for "+address)
	}
	return strings.Join(parts, "; ")
}

func (in *incident) writeMerge(ctx context.Context, plan *mergePlan) error {
	// The very next serial makes Terraform refuse if anyone has written since. But a state that was
	// rolled back counts as lost until it has the serial that it had.
	plan.state.Serial = in.ev.Current.Serial + 1
	for _, f := range plan.forks {
		if in.ev.Loss != nil && f.Lost.Lineage == plan.state.Lineage && f.Lost.Serial >= in.ev.Loss.Recorded.Serial {
			plan.state.Serial = max(plan.state.Serial, f.Lost.Serial)
		}
	}
	if _, err := in.preserve(ctx); err != nil {
		return err
	}
	decision := ledger.AuditEntry{Action: "recover_merge", Detail: in.site.Redact(plan.describe())}
	err := in.change(ctx, decision, func(ctx context.Context, tf *tfcli.Editor) error {
		// The hold and the record come before the write, so that an interruption cannot leave a
		// merged state that looks verified.
		if err := in.holdForMerge(ctx, plan.forks); err != nil {
			return err
		}
		if err := in.site.UpdateReconciled(ctx, func(r *evidence.Reconciled) { r.Strays = append(r.Strays, plan.strays...) }); err != nil {
			return err
		}
		if err := in.refuseIfMoved(ctx, tf.CLI); err != nil {
			return err
		}
		merged, err := plan.state.Encode()
		if err != nil {
			return err
		}
		return in.writeState(ctx, tf, merged, in.merged(plan.forks))
	})
	for i := range plan.Forks {
		plan.Forks[i].Resolution = ForkMerged
	}
	return err
}

// merged returns the record that these forks are merged.
func (in *incident) merged(forks []*evidence.Fork) (closes []evidence.Closure) {
	for _, f := range forks {
		closes = append(closes, evidence.Closure{ID: f.ID, Kind: DoubtFork, How: ForkMerged, By: in.by()})
	}
	return closes
}

// holdForMerge stops applies, unless they are stopped already. The hold is dated
// from the first lost version, since later steps ignore what came before a hold.
func (in *incident) holdForMerge(ctx context.Context, forks []*evidence.Fork) error {
	if len(in.ev.Holds) > 0 {
		return nil
	}
	hold := ledger.Hold{
		ID: evidence.MergeHoldPrefix + forks[0].ID, Cause: ledger.StateNotSaved, By: in.by(),
		Reason: "a lost version was merged into the state, which is yet to be verified",
	}
	for _, f := range forks {
		hold.Since = evidence.Earlier(hold.Since, f.Lost.Time)
		if f.Lost.Kind != ErroredState {
			hold.Cause = ledger.LockLost
		}
	}
	if err := in.site.Ledger.PlaceHold(ctx, hold); err != nil {
		return err
	}
	return in.site.RememberLogs(ctx, in.givenLogs)
}

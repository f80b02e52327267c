package recovery

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfstate"
)

// A trial makes imports on a scratch state, and compares the plan after them with the one before.
type trial struct {
	*adopter
	scratch *tfcli.Trial
	// base is the current state or, if there is none, the one that the imports began.
	base tfstate.File
	// creates and destroys are from the plan before, by address.
	creates  map[string]*tfjson.Change
	destroys map[string]bool
}

func (a *adopter) startTrial(ctx context.Context) (*trial, error) {
	scratch, err := a.site.Terraform.NewTrial(ctx)
	if err != nil {
		return nil, err
	}
	t := &trial{adopter: a, scratch: scratch, base: a.ev.Current.File, creates: map[string]*tfjson.Change{}, destroys: map[string]bool{}}
	var before *tfjson.Plan
	err = t.load(ctx, t.base)
	if err == nil {
		before, err = scratch.Plan(ctx)
	}
	if err != nil {
		scratch.Close()
		return nil, fmt.Errorf("planning on a scratch copy of the state: %w", err)
	}
	for _, resource := range before.ResourceChanges {
		if resource.Change.Actions.Create() {
			t.creates[resource.Address] = resource.Change
		}
		if destroys(resource.Change) {
			t.destroys[resource.Address] = true
		}
	}
	return t, nil
}

func destroys(change *tfjson.Change) bool {
	return slices.Contains(change.Actions, tfjson.ActionDelete)
}

func (t *trial) load(ctx context.Context, state tfstate.File) error {
	if len(state.Instances) == 0 {
		return t.scratch.Load(ctx, nil)
	}
	document, err := state.Encode()
	if err != nil {
		return err
	}
	return t.scratch.Load(ctx, document)
}

// stateWith adds the imports' entries to the base, and nothing else that Terraform touched on the way.
func (t *trial) stateWith(imports []Import) tfstate.File {
	instances := map[string]*tfstate.Instance{}
	maps.Copy(instances, t.ev.Current.Instances)
	for _, imported := range imports {
		instances[imported.Address] = imported.entry
	}
	return t.base.With(instances)
}

// try returns the imports that pass together.
func (t *trial) try(ctx context.Context, imports []Import) ([]Import, error) {
	var made []Import
	for _, next := range imports {
		err := t.scratch.Import(ctx, next.Address, next.ID)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err != nil:
			t.reject(next, objection{next: StepMerge, reason: "It was not imported. If a lost version has it, merge that. " +
				"Otherwise give its import ID or, if its type has no import, destroy it by hand and forget it. " + importFailure(next, err)})
		default:
			made = append(made, next)
		}
	}
	if len(made) == 0 {
		return nil, nil
	}
	document, err := t.scratch.State(ctx)
	if err != nil {
		return nil, err
	}
	state, err := tfstate.Parse(document)
	if err != nil {
		return nil, err
	}
	if t.base.Lineage == "" {
		t.base = state
	}
	for i, imported := range made {
		made[i].entry = state.Instances[imported.Address]
		if made[i].entry == nil {
			return nil, fmt.Errorf("the import of %s left no entry at that address; spell it as a plan does", t.site.Redact(imported.Address))
		}
	}
	return t.sift(ctx, nil, made)
}

func importFailure(failed Import, err error) string {
	if isOnlyInState(failed.object.Type) {
		return "Terraform's error is withheld, since it may quote the value."
	}
	return "Terraform said: " + plain.Line(err.Error())
}

// sift returns passed, and those of batch that pass beside them. Usually that takes one plan. It halves
// the batch only when the plan gets worse and does not show which import is to blame.
func (t *trial) sift(ctx context.Context, passed, batch []Import) ([]Import, error) {
	if len(batch) == 0 {
		return passed, nil
	}
	if err := t.load(ctx, t.stateWith(slices.Concat(passed, batch))); err != nil {
		return nil, err
	}
	plan, err := t.scratch.Plan(ctx)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	harm := fmt.Sprint("With it imported, the plan fails: ", err)
	if err == nil {
		sound := t.rejectFlawed(plan, batch)
		if len(sound) < len(batch) {
			return t.sift(ctx, passed, sound)
		}
		harm = t.harmIn(plan)
		if harm == "" {
			return slices.Concat(passed, sound), nil
		}
	}
	if len(batch) == 1 {
		t.reject(batch[0], objection{next: StepAdopt, worse: true, reason: harm + ". Fix the configuration, and adopt it again."})
		return passed, nil
	}
	passed, err = t.sift(ctx, passed, batch[:len(batch)/2])
	if err != nil {
		return nil, err
	}
	return t.sift(ctx, passed, batch[len(batch)/2:])
}

// harmIn says what the plan destroys that the one before did not, or returns "".
func (t *trial) harmIn(plan *tfjson.Plan) string {
	var threatened []string
	for _, resource := range plan.ResourceChanges {
		if destroys(resource.Change) && !t.destroys[resource.Address] {
			threatened = append(threatened, resource.Address)
		}
	}
	if len(threatened) == 0 {
		return ""
	}
	return "With it imported, the plan would destroy or replace " + listSome(threatened)
}

// rejectFlawed returns the imports whose own part of the plan is sound.
func (t *trial) rejectFlawed(plan *tfjson.Plan, batch []Import) (sound []Import) {
	changes := map[string]*tfjson.Change{}
	for _, resource := range plan.ResourceChanges {
		changes[resource.Address] = resource.Change
	}
	for _, imported := range batch {
		change := cmp.Or(changes[imported.Address], &tfjson.Change{})
		imported.Lost = lostAttributes(t.creates[imported.Address], change)
		switch {
		case destroys(change) || change.Actions.Create():
			t.reject(imported, objection{next: StepAdopt, worse: true, reason: "With it imported, the plan would replace it. " +
				"Adopt what it depends on, or put what the import cannot read under ignore_changes. Or destroy it by hand and forget it."})
		case len(imported.Lost) > 0 && !slices.Contains(t.request.AcceptLoss, imported.Address):
			t.reject(imported, objection{next: StepAcceptLoss, reason: "An import loses its " + strings.Join(imported.Lost, ", ") +
				", which no apply would restore. Accept that loss by its address, or destroy it by hand and forget it."})
		default:
			sound = append(sound, imported)
		}
	}
	return sound
}

// An objection is why an import failed its trial.
type objection struct {
	next   Step
	reason string
	worse  bool
}

func (t *trial) reject(failed Import, o objection) {
	t.skip(failed.object, o.next, o.reason)
	if t.refusal != nil {
		return
	}
	t.refusal = ErrNotAdoptable.advising(o.next, "%s", t.site.Redact(failed.object.Name()+": "+o.reason))
	if o.worse {
		t.refusal = fmt.Errorf("%w: %w", ErrWorse, t.refusal)
	}
}

// lostAttributes returns the secrets that a create would have given an object, and that it lacks even after the plan that follows
// its import. That plan does not mention those that are under ignore_changes, or that the provider reveals only once.
func lostAttributes(create, imported *tfjson.Change) (lost []string) {
	var walk func(path string, secret any, made, kept value)
	walk = func(path string, secret any, made, kept value) {
		switch secret := secret.(type) {
		case bool:
			if secret && made.isSet() && !kept.isSet() {
				lost = append(lost, strings.TrimPrefix(path, "."))
			}
		case map[string]any:
			for _, name := range slices.Sorted(maps.Keys(secret)) {
				walk(path+"."+name, secret[name], made.field(name), kept.field(name))
			}
		case []any:
			for i := range secret {
				walk(fmt.Sprintf("%s[%d]", path, i), secret[i], made.element(i), kept.element(i))
			}
		}
	}
	walk("", create.AfterSensitive, value{create.After, create.AfterUnknown}, value{imported.After, imported.AfterUnknown})
	return lost
}

// A value is part of a planned object, as JSON. unknown has the same shape, and is true where the apply will tell.
type value struct{ known, unknown any }

func (v value) isSet() bool { return v.unknown == true || v.known != nil && v.known != "" }

func (v value) field(name string) value {
	return v.part(func(whole any) any {
		fields, _ := whole.(map[string]any)
		return fields[name]
	})
}

func (v value) element(i int) value {
	return v.part(func(whole any) any {
		if elements, _ := whole.([]any); i < len(elements) {
			return elements[i]
		}
		return nil
	})
}

func (v value) part(of func(any) any) value {
	if v.unknown == true {
		return v
	}
	return value{of(v.known), of(v.unknown)}
}

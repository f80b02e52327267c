package recovery

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/recovery/internal/inventory"
	"github.com/tfsafe/tfsafe/safeapply"
)

// AdoptOptions say what to adopt. The default is every [Orphan] that has an ID.
type AdoptOptions struct {
	// Addresses limits the step to these, whatever their condition.
	Addresses []string
	// ImportIDs gives, by address, what to import in place of the recorded ID.
	// Use it where a type's import ID is not its id, to choose between
	// duplicates, and for an object whose ID was never recorded.
	ImportIDs map[string]string
}

// An Adoption is what [Reconciler.Adopt] did, or would do.
type Adoption struct {
	// Imported is in the order of importing.
	Imported []Import `json:"imported"`
	// Skipped are the objects that may exist, are not in state, and were not tried.
	Skipped []Skip `json:"skipped"`
}

// An Import is one object to import.
type Import struct {
	Address string `json:"address"`
	// ID is the import ID.
	ID string `json:"id"`

	object *inventory.Object
}

// A Skip is an object that cannot be imported as things stand.
type Skip struct {
	Address string `json:"address"`
	ID      string `json:"id"`
	Reason  string `json:"reason"`
}

// Adopt imports objects that exist and are not in state. An import can lose attributes, so
// prefer [Reconciler.Merge] for an object that a lost version has.
//
// It imports one object at a time, dependencies first, and plans after each. If the plan
// then fails, or destroys something that it did not before, Adopt leaves that import in
// state and stops with [ErrWorse]. Until the plan is fixed, later calls import only what opts name.
//
// After an interruption, call it again. The result lists the imports that were
// made, even with an error. opts may be nil.
func (r *Reconciler) Adopt(ctx context.Context, opts *AdoptOptions) (*Adoption, error) {
	in, err := r.examineAtRest(ctx)
	if err != nil {
		return nil, err
	}
	defer in.done(ctx)
	a := adopter{incident: in, result: &Adoption{Imported: []Import{}, Skipped: []Skip{}}, current: in.ev.Current, casebook: in.ev.Casebook}
	if opts != nil {
		a.request = *opts
	}
	imports, err := a.prepare(ctx)
	if err != nil {
		return nil, err
	}
	if r.opts.DryRun {
		a.result.Imported = append(a.result.Imported, imports...)
		return a.result, nil
	}
	if len(imports) > 0 {
		if _, err := in.preserve(ctx); err != nil {
			return nil, err
		}
	}
	for _, next := range imports {
		if err := a.adopt(ctx, next); err != nil {
			return a.result, err
		}
	}
	return a.result, a.finish(ctx)
}

type adopter struct {
	*incident
	request AdoptOptions
	result  *Adoption
	// plan is the latest plan. tolerated is what the plan destroyed before the first import.
	plan      safeapply.Summary
	tolerated []string
	// These start as the evidence has them, and follow the imports.
	current  *evidence.Copy
	casebook evidence.Casebook
}

func (a *adopter) updateCasebook(ctx context.Context, change func(*evidence.Casebook)) (err error) {
	if a.opts.DryRun {
		change(&a.casebook)
		return nil
	}
	a.casebook, err = a.site.UpdateCasebook(ctx, a.ev, change)
	return err
}

func (a *adopter) prepare(ctx context.Context) ([]Import, error) {
	plan, err := a.runner.Plan(ctx, nil)
	if err != nil {
		return nil, err
	}
	a.plan = plan.Summary
	a.tolerated = destroyedBy(plan.Summary)
	if unfinished := a.casebook.Adopting; unfinished != nil {
		a.tolerated = unfinished.Tolerated
		if err := a.recordImport(ctx); err != nil {
			return nil, err
		}
		if err := a.refuseIfWorse(a.tolerated); err != nil && len(a.request.Addresses)+len(a.request.ImportIDs) == 0 {
			return nil, err
		}
	}
	ev := *a.ev
	ev.Casebook = a.casebook
	v := inventory.Of(&ev)
	if _, err := a.check(ctx, v, slices.DeleteFunc(v.Objects(), inventory.IsInState)); err != nil {
		return nil, err
	}
	return a.choose(v)
}

// An importError is Terraform's own refusal of an import.
type importError struct{ error }

func (e importError) Unwrap() error { return e.error }

func (a *adopter) adopt(ctx context.Context, next Import) error {
	decision := ledger.AuditEntry{Action: "recover_adopt", Detail: next.object.Name()}
	err := a.change(ctx, decision, func(ctx context.Context, tf *tfcli.Editor) error {
		progress := &evidence.AdoptProgress{Ruling: rulingOn(next.object), Tolerated: a.tolerated}
		err := a.updateCasebook(ctx, func(c *evidence.Casebook) { c.Adopting = progress })
		if err != nil {
			return err
		}
		err = tf.Import(ctx, next.Address, next.ID)
		if _, isLock := errors.AsType[*tfcli.LockError](err); err != nil && !isLock {
			return importError{err}
		}
		return err
	})
	if err == nil {
		a.result.Imported = append(a.result.Imported, next)
	}
	// Even a failed import may have been written.
	if pulled, pullErr := a.site.Pull(ctx, a.site.Terraform); pullErr == nil {
		a.current = pulled
		err = errors.Join(err, a.recordImport(ctx))
	} else if err == nil {
		err = pullErr
	}
	if _, failed := errors.AsType[importError](err); failed && ctx.Err() == nil {
		return errors.Join(ErrNotAdoptable.advising(StepMerge, "%s was not imported. If a lost version has it, merge that. "+
			"Otherwise give its import ID or, if its type has no import, destroy it by hand and forget it", next.object.Name()), err)
	}
	if err != nil {
		return err
	}

	before := destroyedBy(a.plan)
	plan, err := a.runner.Plan(ctx, nil)
	if _, failed := errors.AsType[*safeapply.TerraformError](err); failed && ctx.Err() == nil {
		return errors.Join(ErrWorse.because("with %s imported, it fails. "+
			"Fix the configuration, or undo the import with `terraform state rm`", next.Address), err)
	}
	if err != nil {
		return err
	}
	a.plan = plan.Summary
	return a.refuseIfWorse(before)
}

// recordImport notes the ID that the latest import left in state, if any, since
// it need not be the one in the evidence.
func (a *adopter) recordImport(ctx context.Context) error {
	return a.updateCasebook(ctx, func(c *evidence.Casebook) {
		if c.Adopting == nil {
			return
		}
		adoption := c.Adopting.Ruling
		if entry, imported := a.current.At(adoption.Address); imported && (entry.ID != adoption.ID || entry.ID == "") {
			adoption.StateID = entry.ID
			c.Adoptions = append(slices.Clip(c.Adoptions), adoption)
		}
		c.Adopting = &evidence.AdoptProgress{Ruling: evidence.Ruling{Time: adoption.Time}, Tolerated: c.Adopting.Tolerated}
	})
}

func (a *adopter) finish(ctx context.Context) error {
	if err := a.refuseIfWorse(a.tolerated); err != nil || a.casebook.Adopting == nil {
		return err
	}
	return a.updateCasebook(ctx, func(c *evidence.Casebook) { c.Adopting = nil })
}

func (a *adopter) refuseIfWorse(tolerated []string) error {
	threatened := slices.DeleteFunc(destroyedBy(a.plan), func(address string) bool { return slices.Contains(tolerated, address) })
	if len(threatened) == 0 {
		return nil
	}
	return ErrWorse.advising(StepPlan, "it would now destroy or replace %.500s. Read a new plan, and then fix the configuration, "+
		"adopt a missing dependency by its address, or undo a wrong import with `terraform state rm`", strings.Join(threatened, ", "))
}

func destroyedBy(plan safeapply.Summary) []string {
	addresses := []string{}
	for _, change := range plan.Changes {
		if change.Action == safeapply.ActionDelete || change.Action == safeapply.ActionReplace {
			addresses = append(addresses, change.Address)
		}
	}
	return addresses
}

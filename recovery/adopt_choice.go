package recovery

import (
	"cmp"
	"maps"
	"slices"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/recovery/internal/inventory"
)

// choose returns the imports to try, in order, and lists the rest as skipped. An address that
// was asked for by name is refused instead. vacant has the addresses that the plan would create.
func (a *adopter) choose(v *inventory.Inventory, vacant map[string]*tfjson.Change) ([]Import, error) {
	advise := adviser(a.ev, v)
	var imports []Import
	for _, address := range a.candidates(v) {
		missing := v.At(address, isMissing)
		next, obstacle := pick(address, a.request.ImportIDs[address], missing)
		step := StepAdopt
		switch {
		case len(v.At(address, inventory.IsInState)) > 0:
			step = StepDecide
			obstacle = "State has an object at this address. If there is no second one, forget this one; " +
				"otherwise destroy the spare, or adopt it at a new address."
		case vacant[address] == nil:
			obstacle = "The configuration would not create this address. Check out the one that was applied, with the same variables."
		case next.object != nil && isOnlyInState(next.object.Type) && (next.ID == "" || next.ID == next.object.ID):
			step = StepForget
			obstacle = "It lives only in state, so its ID cannot bring it back. If a lost version has it, merge that. " +
				"Otherwise forget it, and the next apply makes a new one."
		case obstacle == "" && next.object.Condition != Orphan && !a.isNamed(address):
			step, obstacle = advise(next.object)
		}
		switch {
		case obstacle == "":
			imports = append(imports, next)
		case a.isNamed(address):
			return nil, ErrNotAdoptable.because("%s: %s", a.site.Redact(address), obstacle)
		default:
			for _, o := range missing {
				a.skip(o, step, obstacle)
			}
		}
	}
	return imports, nil
}

// candidates returns the addresses that the request covers, and that may lack an object.
func (a *adopter) candidates(v *inventory.Inventory) []string {
	addresses := slices.Clone(v.Addresses)
	for _, address := range slices.Concat(a.request.Addresses, slices.Sorted(maps.Keys(a.request.ImportIDs))) {
		if !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return slices.DeleteFunc(addresses, func(address string) bool {
		missing := v.At(address, isMissing)
		switch {
		case a.isNamed(address):
			return len(missing) == 0 && len(v.At(address, inventory.IsInState)) > 0
		case a.only != nil:
			return !slices.ContainsFunc(missing, a.only)
		}
		return len(missing) == 0 || len(a.request.Addresses) > 0
	})
}

func (a *adopter) isNamed(address string) bool {
	_, hasID := a.request.ImportIDs[address]
	return hasID || slices.Contains(a.request.Addresses, address)
}

func isMissing(o *inventory.Object) bool { return !o.InState && !o.Settled() }

// isOnlyInState is true of a type whose provider has nowhere to read an object from, and takes the import ID
// for its value. The exception is terraform_data: all that it makes is its ID, and its provisioners should not run twice.
func isOnlyInState(resourceType string) bool {
	return tfstate.LivesInState(resourceType) && resourceType != "terraform_data"
}

// pick chooses among the objects that an address is missing, or says why it cannot.
func pick(address, importID string, missing []*inventory.Object) (_ Import, obstacle string) {
	withID := slices.DeleteFunc(slices.Clone(missing), func(o *inventory.Object) bool { return o.ID == "" })
	o := inventory.NewObject(evidence.Key{Address: address}) // one that only the caller knows of
	i := slices.IndexFunc(withID, func(o *inventory.Object) bool { return o.ID == importID })
	switch {
	case i >= 0:
		o = withID[i]
	case len(missing) == 1:
		o = missing[0]
	case len(withID) == 1 && importID == "":
		o = withID[0]
	case len(missing) > 1:
		return Import{}, "Several objects have this address. Give the ID of the one to keep as its import ID, or forget those that are absent."
	}
	next := Import{Address: address, ID: cmp.Or(importID, o.ID), object: o}
	if next.ID == "" {
		return next, "No ID is on record. If it exists, give its import ID; if not, forget it."
	}
	return next, ""
}

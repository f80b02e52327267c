package recovery

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/recovery/internal/inventory"
	"github.com/tfsafe/tfsafe/safeapply"
)

// choose returns the imports to make, in order, and lists the rest as skipped.
// An address that was asked for by name is refused instead.
func (a *adopter) choose(v *inventory.Inventory) ([]Import, error) {
	named := map[string]bool{}
	addresses := slices.Clone(v.Addresses)
	for _, address := range slices.Concat(a.request.Addresses, slices.Sorted(maps.Keys(a.request.ImportIDs))) {
		if _, listed := v.ByAddress[address]; !listed && !named[address] {
			addresses = append(addresses, address)
		}
		named[address] = true
	}
	// The plan knows which addresses the configuration declares and state lacks.
	vacant := map[string]bool{}
	for _, change := range a.plan.Changes {
		vacant[change.Address] = change.Action == safeapply.ActionCreate
	}
	advise := adviser(a.ev, v)
	var imports []Import
	for _, address := range addresses {
		missing := v.At(address, func(o *inventory.Object) bool { return !o.InState && !o.Settled() })
		occupied := len(v.At(address, inventory.IsInState)) > 0
		if len(missing) == 0 && (occupied || !named[address]) || !named[address] && len(a.request.Addresses) > 0 {
			continue
		}
		next, obstacle := pick(address, a.request.ImportIDs[address], missing)
		switch {
		case occupied:
			obstacle = "State has an object at this address. If there is no second one, forget this one; " +
				"otherwise destroy the spare, or adopt it at a new address."
		case !vacant[address]:
			obstacle = "The configuration would not create this address. Check out the one that was applied, with the same variables."
		case obstacle == "" && next.object.Condition != Orphan && !named[address]:
			_, obstacle = advise(next.object)
		}
		switch {
		case obstacle == "":
			imports = append(imports, next)
		case named[address]:
			return nil, ErrNotAdoptable.because("%s: %s", address, obstacle)
		default:
			for _, o := range missing {
				a.result.Skipped = append(a.result.Skipped, Skip{Address: address, ID: o.ID, Reason: obstacle})
			}
		}
	}
	return imports, nil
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

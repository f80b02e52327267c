package safeapply

import (
	"context"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
	tfjson "github.com/hashicorp/terraform-json"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfstate"
)

// checkExpected refuses a plan that destroys anything while a protected address is nowhere.
// The address may be mistyped, and what it was meant for would then be unprotected.
func (p *Policy) checkExpected(ctx context.Context, plan *Plan) error {
	missing := p.Expected
	if missing == nil {
		missing = p.Protected
	}
	missing = slices.DeleteFunc(slices.Clone(missing), func(address string) bool {
		return tfstate.IsPattern(address) || strings.Contains("."+address, ".action.")
	})
	if plan.manifest.Summary.Destroy == 0 || len(missing) == 0 {
		return nil
	}
	var instances []string
	prior, _ := tfstate.Parse(tfcli.PriorState(plan.bytes())) // an encrypted plan is read below
	for _, entry := range prior.Entries {
		instances = append(instances, entry.Address)
	}
	isFound := func(address string) bool { return slices.ContainsFunc(instances, tfstate.Covering([]string{address})) }
	missing = slices.DeleteFunc(missing, isFound)
	if len(missing) == 0 {
		return nil
	}

	contents, err := plan.JSON(ctx)
	if err != nil {
		return err
	}
	for _, change := range contents.ResourceChanges {
		instances = append(instances, change.Address, change.PreviousAddress)
	}
	var declared []string
	if contents.Config != nil {
		declared = declaredIn(contents.Config.RootModule, "")
	}
	for _, address := range missing {
		// A resource may have no instance here, as with a count of zero.
		block := tfstate.Address(strings.TrimSpace(address)).InConfiguration()
		isUnused := slices.Contains(declared, block) && !isFound(block)
		if !isFound(address) && !isUnused {
			return refusePlan(ErrProtected, "it destroys resources, and the protected address %s is in neither the state nor the configuration; "+
				"correct or remove it (the nearest is %s)", plain.Line(address), plain.Line(nearest(address, slices.Concat(declared, instances))))
		}
	}
	return nil
}

// declaredIn returns the addresses of a module's resources and modules, and of theirs.
func declaredIn(module *tfjson.ConfigModule, prefix string) (addresses []string) {
	if module == nil {
		return nil
	}
	for _, resource := range module.Resources {
		addresses = append(addresses, prefix+resource.Address)
	}
	for name, call := range module.ModuleCalls {
		address := prefix + "module." + name
		addresses = append(append(addresses, address), declaredIn(call.Module, address+".")...)
	}
	return addresses
}

func nearest(address string, known []string) (best string) {
	bestScore := -1.0
	for _, candidate := range slices.Sorted(slices.Values(known)) {
		if score := levenshtein.Similarity(address, candidate, nil); score > bestScore {
			best, bestScore = candidate, score
		}
	}
	return best
}

package recovery

import (
	"context"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/safeapply"
)

// Terraform starts no create until all that it depends on has finished. So if a dependency
// never finished, ruleOutDependents marks the create as never started.
//
// A journal can lose its last lines, so one that merely stops in the middle of
// a create does not show that the create never finished. It must have failed,
// or its object must be confirmed absent.
func (in *incident) ruleOutDependents(ctx context.Context, v *inventory) {
	waiting := slices.DeleteFunc(v.objects(), func(o *Object) bool {
		return o.InState || o.Condition != MayHaveStarted || len(o.History) != 1 || o.History[0].Action != safeapply.ActionCreate
	})
	if len(waiting) == 0 || !slices.ContainsFunc(v.objects(), (*Object).neverFinished) {
		return
	}
	needs, err := in.tf.Impatient().Dependencies(ctx)
	if err != nil {
		in.note("No create is ruled out by its dependencies, which could not be read: %v", err)
		return
	}
	instances := map[string][]*Object{}
	for _, o := range v.objects() {
		instances[tfstate.Address(o.Address).InConfiguration()] = append(instances[tfstate.Address(o.Address).InConfiguration()], o)
	}
	for ruledOut := true; ruledOut; {
		ruledOut = false
		for _, o := range waiting {
			dependencies := needs[tfstate.Address(o.Address).InConfiguration()]
			i := slices.IndexFunc(dependencies, func(resource string) bool { return o.waitedFor(instances[resource]) })
			if i >= 0 && o.Exists == Unknown {
				o.Exists, o.Grounds, ruledOut = Absent, "it waits for "+dependencies[i]+", which was never made", true
			}
		}
	}
	v.judge()
}

// neverFinished reports whether an object's only history is a create that is known not to have completed.
func (o *Object) neverFinished() bool {
	if len(o.History) != 1 || o.History[0].Action != safeapply.ActionCreate {
		return false
	}
	result := o.History[0].Result
	return result == Failed || result != Completed && o.Exists == Absent
}

// waitedFor reports whether o's writer had to finish one of a resource's
// instances first, and finished none. The graph does not say which instance, and
// a module's instance waits only for its own resources.
func (o *Object) waitedFor(instances []*Object) bool {
	finished := func(i *Object) bool { return !i.neverFinished() || i.History[0].Writer != o.History[0].Writer }
	inReach := func(i *Object) bool {
		module := tfstate.Address(i.Address).Module()
		return !strings.Contains(module, "[") || strings.HasPrefix(o.Address, module)
	}
	return slices.ContainsFunc(instances, inReach) && !slices.ContainsFunc(instances, finished)
}

package recovery

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tfsafe/tfsafe/internal/tfstate"
)

// askProviders is the built-in verifier. It lays the objects' entries over a
// scratch copy of the state, and has Terraform refresh that. An address holds
// one entry at a time, so its other objects need further rounds.
func (in *incident) askProviders(ctx context.Context, objects []*Object) map[*Object]Finding {
	findings := map[*Object]Finding{}
	var rounds []map[string]*Object
	for _, o := range objects {
		switch {
		case tfstate.LivesInState(o.Type):
			findings[o] = Finding{Exists: Unknown, Detail: "its provider has nowhere to look for it"}
		case o.entry() == nil:
			findings[o] = Finding{Exists: Unknown, Detail: "no version has an entry for its provider to read"}
		default:
			i := slices.IndexFunc(rounds, func(round map[string]*Object) bool { return round[o.Address] == nil })
			if i < 0 {
				i, rounds = len(rounds), append(rounds, map[string]*Object{})
			}
			rounds[i][o.Address] = o
		}
	}
	for _, round := range rounds {
		maps.Copy(findings, in.refresh(ctx, round))
	}
	return findings
}

// entry returns the latest entry that has this object and no other, or nil.
func (o *Object) entry() *tfstate.Instance {
	for _, c := range slices.Backward(o.versions) {
		if i := c.Instances[o.Address]; len(entriesOf(i)) == 1 && !i.Entries[0].Deposed {
			return i
		}
	}
	return nil
}

func (in *incident) refresh(ctx context.Context, objects map[string]*Object) map[*Object]Finding {
	state, instances := in.current.File, map[string]*tfstate.Instance{}
	maps.Copy(instances, state.Instances)
	for address, o := range objects {
		if instances[address] = o.entry(); in.current.isBlank() {
			state = o.versions[0].File // for its lineage
		}
	}
	var readings map[string]bool
	document, err := state.With(instances).Encode()
	if err == nil {
		readings, err = in.tf.Refresh(ctx, document)
	}
	// With another account's credentials, or in another region, a provider finds nothing. So
	// an absence counts only if its provider found something else.
	sighted := map[string]bool{}
	for address, found := range readings {
		if i := instances[address]; i != nil && i.Managed() && found {
			sighted[i.Resource.Provider] = true
		}
	}
	findings := map[*Object]Finding{}
	for address, o := range objects {
		switch found, read := readings[address]; {
		case err != nil:
			findings[o] = Finding{Exists: Unknown, Detail: fmt.Sprint("the providers could not be asked: ", err)}
		case !read:
			findings[o] = Finding{Exists: Unknown, Detail: "Terraform did not have it read at this address"}
		case found:
			findings[o] = Finding{Exists: Present, Detail: "its provider read it"}
		case sighted[instances[address].Resource.Provider]:
			findings[o] = Finding{Exists: Absent, Detail: "its provider did not find it"}
		default:
			findings[o] = Finding{Exists: Unknown, Detail: "its provider found neither it nor anything else, and may be looking in the wrong place"}
		}
	}
	return findings
}

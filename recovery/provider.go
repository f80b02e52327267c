package recovery

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery/internal/inventory"
)

// askProviders is the built-in verifier. It lays the objects' entries over a
// scratch copy of the state, and has Terraform refresh that. An address holds
// one entry at a time, so its other objects need further rounds.
func (in *incident) askProviders(ctx context.Context, objects []*inventory.Object) map[*inventory.Object]Finding {
	findings := map[*inventory.Object]Finding{}
	var rounds []map[string]*inventory.Object
	for _, o := range objects {
		switch {
		case tfstate.LivesInState(o.Type):
			findings[o] = Finding{Exists: Unknown, Detail: "its provider has nowhere to look for it"}
		case o.Entry() == nil:
			findings[o] = Finding{Exists: Unknown, Detail: "no version has an entry for its provider to read"}
		default:
			i := slices.IndexFunc(rounds, func(round map[string]*inventory.Object) bool { return round[o.Address] == nil })
			if i < 0 {
				i = len(rounds)
				rounds = append(rounds, map[string]*inventory.Object{})
			}
			rounds[i][o.Address] = o
		}
	}
	for _, round := range rounds {
		maps.Copy(findings, in.refresh(ctx, round))
	}
	return findings
}

func (in *incident) refresh(ctx context.Context, objects map[string]*inventory.Object) map[*inventory.Object]Finding {
	state := in.ev.Current.File
	instances := map[string]*tfstate.Instance{}
	maps.Copy(instances, state.Instances)
	for address, o := range objects {
		instances[address] = o.Entry()
		if in.ev.Current.IsBlank() {
			state = o.Versions[0].File // for its lineage
		}
	}
	var readings map[string]bool
	document, err := state.With(instances).Encode()
	if err == nil {
		readings, err = in.site.Terraform.Refresh(ctx, document)
	}
	// With another account's credentials, or in another region, a provider finds nothing. So
	// an absence counts only if its provider found something else.
	sighted := map[string]bool{}
	for address, found := range readings {
		if i := instances[address]; i != nil && i.Managed() && found {
			sighted[i.Resource.Provider] = true
		}
	}
	findings := map[*inventory.Object]Finding{}
	for address, o := range objects {
		found, read := readings[address]
		switch {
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

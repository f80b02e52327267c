package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery/internal/inventory"
)

const (
	checkTimeout     = 30 * time.Second
	concurrentChecks = 8
)

// A Verifier finds out whether an object exists, without asking Terraform. See
// also [Options.AskProviders], which needs no code.
//
// An answer of [Absent] lets an entry be removed from state. So give it only if the
// service that would have the object says that it does not. An error, a refusal of access,
// and an unfamiliar type are all [Unknown].
//
// It is asked about up to 8 objects at once, and must return once the context
// ends, which is after 30 seconds at most.
type Verifier interface {
	Check(context.Context, Query) (Finding, error)
}

// VerifierFunc makes a function a [Verifier].
type VerifierFunc func(context.Context, Query) (Finding, error)

// Check calls f.
func (f VerifierFunc) Check(ctx context.Context, q Query) (Finding, error) { return f(ctx, q) }

// A Query names an object. Its text comes from logs, so treat it as untrusted.
type Query struct {
	Address string `json:"address"`
	Type    string `json:"type"`
	// ID is empty for a create that never finished. A verifier that can search,
	// by name or by tag, then answers with the ID that it finds.
	ID string `json:"id"`
	// Others are the IDs of the other objects known at this address. A search
	// should return one of them only if it finds nothing else.
	Others []string `json:"others"`
}

// A Finding is a verifier's answer.
type Finding struct {
	Exists Existence `json:"exists"`
	// ID is what a search found. It is ignored if the query had one.
	ID string `json:"id,omitempty"`
	// Detail says what was seen, in a sentence without secrets.
	Detail string `json:"detail,omitempty"`
}

// Existence says whether an object exists.
type Existence = inventory.Existence

// The answers. Any other value counts as Unknown.
const (
	Unknown = inventory.Unknown
	Present = inventory.Present
	Absent  = inventory.Absent
)

// check adds to the inventory what the verifiers say of these objects, and what follows from the
// configuration's dependencies. Its notes say what it had to do without.
func (in *incident) check(ctx context.Context, v *inventory.Inventory, objects []*inventory.Object) (notes []string, err error) {
	if in.opts.Verifier != nil || in.opts.AskProviders {
		findings, err := in.findOut(ctx, v, objects)
		if err != nil {
			return nil, err
		}
		redacted := make([]inventory.Finding, len(findings))
		for i, f := range findings {
			f.Detail = fmt.Sprintf("%.500s", plain.Line(in.site.Redact(f.Detail)))
			redacted[i] = inventory.Finding(f)
		}
		v.Learn(objects, redacted)
	}
	if !v.CanRuleOut() {
		return nil, nil
	}
	needs, err := in.site.Terraform.Impatient().Dependencies(ctx)
	if err != nil {
		return []string{plain.Line(fmt.Sprint("No create is ruled out by its dependencies, which could not be read: ", err))}, nil
	}
	v.RuleOutDependents(in.withoutVanished(v, needs))
	return nil, nil
}

// withoutVanished drops the dependencies on absent objects that live only in state. Such an
// object vanishes with its unsaved state, so its absence does not show that it was never made.
func (in *incident) withoutVanished(v *inventory.Inventory, needs map[string][]string) map[string][]string {
	vanished := map[string]bool{}
	for _, o := range v.Objects() {
		failed := slices.ContainsFunc(o.History, func(work Work) bool { return work.Result == Failed })
		if o.Exists == Absent && !failed && tfstate.LivesInState(o.Type) && !in.ev.MayProvision(o.Address) {
			vanished[tfstate.Address(o.Address).InConfiguration()] = true
		}
	}
	for resource, dependencies := range needs {
		needs[resource] = slices.DeleteFunc(dependencies, func(dependency string) bool { return vanished[dependency] })
	}
	return needs
}

// findOut asks the providers, and then the caller's verifier about what they could not say.
func (in *incident) findOut(ctx context.Context, v *inventory.Inventory, objects []*inventory.Object) ([]Finding, error) {
	var byProviders map[*inventory.Object]Finding
	if in.opts.AskProviders {
		byProviders = in.askProviders(ctx, objects)
	}
	findings := make([]Finding, len(objects))
	var group errgroup.Group
	group.SetLimit(concurrentChecks)
	for i, o := range objects {
		findings[i] = byProviders[o]
		if in.opts.Verifier == nil || findings[i].Exists == Present || findings[i].Exists == Absent {
			continue
		}
		q := Query{Address: o.Address, Type: o.Type, ID: o.ID, Others: []string{}}
		for _, other := range v.At(o.Address, func(other *inventory.Object) bool { return other != o && other.ID != "" }) {
			q.Others = append(q.Others, other.ID)
		}
		group.Go(func() error {
			findings[i] = ask(ctx, in.opts.Verifier, q)
			return ctx.Err()
		})
	}
	return findings, cmp.Or(group.Wait(), ctx.Err())
}

func ask(ctx context.Context, verifier Verifier, q Query) Finding {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	f := Finding{}
	err := ctx.Err()
	if err == nil {
		f, err = verifier.Check(ctx, q)
	}
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return Finding{Exists: Unknown, Detail: "the verifier ran out of time"}
	case err != nil:
		return Finding{Exists: Unknown, Detail: "the verifier failed: " + err.Error()}
	case f.Exists != Present && f.Exists != Absent:
		return Finding{Exists: Unknown, Detail: f.Detail}
	}
	f.Detail = cmp.Or(f.Detail, "says the verifier")
	return f
}

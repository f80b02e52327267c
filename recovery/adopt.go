package recovery

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/recovery/internal/inventory"
)

// AdoptOptions say what to adopt. The default is every [Orphan] that has an ID.
type AdoptOptions struct {
	// Addresses limits the step to these, whatever their condition.
	Addresses []string
	// ImportIDs gives, by address, what to import in place of the recorded ID.
	// Use it where a type's import ID is not its id, to choose between
	// duplicates, and for an object whose ID was never recorded.
	ImportIDs map[string]string
	// AcceptLoss are addresses to adopt although the import loses attributes that no apply
	// would restore, such as a password under ignore_changes. It needs [Options.By].
	AcceptLoss []string
}

// An Adoption is what [Reconciler.Adopt] did, or would do.
type Adoption struct {
	// Imported is in the order of importing.
	Imported []Import `json:"imported"`
	// Skipped are the objects that may exist, and are still not in state.
	Skipped []Skip `json:"skipped"`
}

// An Import is one object to import.
type Import struct {
	Address string `json:"address"`
	// ID is the import ID. It is withheld for a type that lives only in state, where it is the secret itself.
	ID string `json:"id"`
	// Lost are the attributes whose loss was accepted.
	Lost []string `json:"lost,omitempty"`

	object *inventory.Object
	// entry is what the import left in the scratch state.
	entry *tfstate.Instance
}

// A Skip is an object that cannot be imported as things stand.
type Skip struct {
	Address string `json:"address"`
	ID      string `json:"id"`
	// Reason also says what to do, and Next is that step.
	Reason string `json:"reason"`
	Next   Step   `json:"next"`
}

// StepAcceptLoss is to adopt with [AdoptOptions.AcceptLoss].
const StepAcceptLoss Step = "accept_loss"

// Adopt imports objects that exist and are not in state. An import can lose attributes, so
// prefer [Reconciler.Merge] for an object that a lost version has.
//
// It makes the imports on a scratch copy of the state, and plans there. An import passes unless the plan then
// fails, destroys something that it did not before, or never restores an attribute that the import lost. All
// that pass go into the state in one write. If any did not, the result comes with [ErrNotAdoptable]. A dry
// run makes the same checks.
//
// A type that lives only in state, such as random_password, is never imported by its ID. opts may be nil.
func (r *Reconciler) Adopt(ctx context.Context, opts *AdoptOptions) (*Adoption, error) {
	opts = cmp.Or(opts, &AdoptOptions{})
	if len(opts.AcceptLoss) > 0 && r.opts.By == "" {
		return nil, errors.New("accepting a loss needs the name of whoever decides")
	}
	in, err := r.examineAtRest(ctx)
	if err != nil {
		return nil, err
	}
	defer in.done(ctx)
	return (&adopter{incident: in, request: *opts}).adopt(ctx)
}

type adopter struct {
	*incident
	request AdoptOptions
	// only, if set, says which objects to consider.
	only   func(*inventory.Object) bool
	result *Adoption
	// refusal is for the first import that failed its trial.
	refusal error
}

func (a *adopter) adopt(ctx context.Context) (*Adoption, error) {
	a.result = &Adoption{Imported: []Import{}, Skipped: []Skip{}}
	v := inventory.Of(a.ev)
	if _, err := a.check(ctx, v, slices.DeleteFunc(v.Objects(), inventory.IsInState)); err != nil {
		return nil, err
	}
	if len(a.candidates(v)) == 0 {
		return a.result, nil
	}
	t, err := a.startTrial(ctx)
	if err != nil {
		return nil, err
	}
	defer t.scratch.Close()
	imports, err := a.choose(v, t.creates)
	if err != nil {
		return nil, err
	}
	imports, err = t.try(ctx, imports)
	if err != nil {
		return nil, err
	}
	if len(imports) > 0 && !a.opts.DryRun {
		if err := a.write(ctx, imports, t.stateWith(imports)); err != nil {
			return nil, err
		}
	}
	for _, imported := range imports {
		if isOnlyInState(imported.object.Type) {
			imported.ID = "(the given value)"
		}
		a.result.Imported = append(a.result.Imported,
			Import{Address: a.site.Redact(imported.Address), ID: a.site.Redact(imported.ID), Lost: imported.Lost})
	}
	return a.result, a.refusal
}

func (a *adopter) skip(o *inventory.Object, next Step, reason string) {
	redact := a.site.Redact
	a.result.Skipped = append(a.result.Skipped, Skip{Address: redact(o.Address), ID: redact(o.ID), Reason: redact(reason), Next: next})
}

func (a *adopter) write(ctx context.Context, imports []Import, state tfstate.File) error {
	document, err := state.Encode()
	if err != nil {
		return err
	}
	if _, err := a.preserve(ctx); err != nil {
		return err
	}
	var names []string
	var adoptions []evidence.Ruling
	for _, imported := range imports {
		name := imported.object.Name()
		if len(imported.Lost) > 0 {
			name += " (accepting the loss of " + strings.Join(imported.Lost, ", ") + ")"
		}
		names = append(names, name)
		// An entry's ID need not be the one in the evidence.
		if adoption := rulingOn(imported.object); state.IDAt(imported.Address) != adoption.ID || adoption.ID == "" {
			adoption.StateID = state.IDAt(imported.Address)
			adoptions = append(adoptions, adoption)
		}
	}
	decision := ledger.AuditEntry{Action: "recover_adopt", Detail: strings.Join(names, ", ")}
	return a.change(ctx, decision, func(ctx context.Context, tf *tfcli.Editor) error {
		// A ruling counts only once state has its entry, so it can come first, and an interruption loses nothing.
		err := a.site.UpdateCasebook(ctx, a.ev, func(c *evidence.Casebook) { c.Adoptions = append(c.Adoptions, adoptions...) })
		if err != nil {
			return err
		}
		return a.replaceState(ctx, tf, document, nil)
	})
}

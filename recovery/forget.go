package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfstate"
)

// A ForgetRequest names an object that does not exist.
type ForgetRequest struct {
	// Address is that of one instance, as the report prints it. For
	// [Reconciler.ForgetAll] it may be a pattern, in which * stands for any text.
	Address string
	// ID is needed only if the address has several objects, and not exactly one
	// of them needs attention.
	ID string
	// Attestation says how [Options.By] knows that the object does not exist. It
	// is needed unless the verifier says so, and never overrides [Present].
	Attestation string
}

// Forgotten describes the object that [Reconciler.Forget] recorded as absent, or would.
type Forgotten struct {
	Address string `json:"address"`
	ID      string `json:"id"`
	// InState is true if there was an entry to remove.
	InState bool   `json:"in_state"`
	Grounds string `json:"grounds"`
}

// Forget records that an object does not exist and, if it is in state, removes its entry.
// Use it also for a create that started and made nothing. Unless the verifier or a named
// person confirms the absence, it returns [ErrNotAbsent].
func (r *Reconciler) Forget(ctx context.Context, req ForgetRequest) (*Forgotten, error) {
	if tfstate.IsPattern(req.Address) {
		return nil, ErrWhichObject.because("%s is a pattern, which only ForgetAll takes", req.Address)
	}
	forgotten, err := r.ForgetAll(ctx, []ForgetRequest{req})
	if err != nil {
		return nil, err
	}
	return &forgotten[0], nil
}

// ForgetAll is [Reconciler.Forget] for many objects. It writes once, so it forgets all of them or none.
//
// A pattern matches only objects that are [Gone], [Unfinished] or [MayHaveStarted]. It
// never matches one that is managed, or that a writer is known to have made.
func (r *Reconciler) ForgetAll(ctx context.Context, requests []ForgetRequest) ([]Forgotten, error) {
	if r.opts.By == "" && slices.ContainsFunc(requests, func(req ForgetRequest) bool { return strings.TrimSpace(req.Attestation) != "" }) {
		return nil, errors.New("an attestation needs the name of whoever gives it")
	}
	in, err := r.examineAtRest(ctx)
	if err != nil {
		return nil, err
	}
	defer in.site.Close()
	v := in.inventory()
	objects, attestations, err := in.objectsToForget(ctx, v, requests)
	if err == nil {
		err = in.check(ctx, v, objects)
	}
	if err != nil {
		return nil, err
	}
	forgotten := make([]Forgotten, len(objects))
	for i, o := range objects {
		forgotten[i] = Forgotten{Address: o.Address, ID: o.ID, InState: o.InState}
		if forgotten[i].Grounds, err = in.confirmAbsent(o, attestations[o]); err != nil {
			return nil, err
		}
	}
	if !r.opts.DryRun && len(objects) > 0 {
		if err := in.writeOff(ctx, objects, forgotten); err != nil {
			return nil, err
		}
	}
	return forgotten, nil
}

func (in *incident) objectsToForget(ctx context.Context, v *inventory, requests []ForgetRequest) (objects []*Object, attestations map[*Object]string, err error) {
	if in.lacksAWriter() && slices.ContainsFunc(requests, func(req ForgetRequest) bool { return tfstate.IsPattern(req.Address) }) {
		plan, err := in.planWith(ctx, in.runner) // nothing else names what that writer may have made
		if err != nil {
			return nil, nil, err
		}
		in.suspectCreates(v, plan.Summary)
	}
	attestations = map[*Object]string{}
	for _, req := range requests {
		req.Address = strings.TrimSpace(req.Address)
		named, err := in.objectsNamed(v, req)
		if err != nil {
			return nil, nil, err
		}
		for _, o := range named {
			if o.InState && len(in.current.Instances[o.Address].Entries) > 1 {
				return nil, nil, ErrNotAbsent.because("removing %s would also drop the other entries at its address. "+
					"Accept the plan that finishes the replacement (`tfsafe recover verify`)", o.name())
			}
			if _, listed := attestations[o]; !listed {
				objects, attestations[o] = append(objects, o), strings.TrimSpace(req.Attestation)
			}
		}
	}
	return objects, attestations, nil
}

func (in *incident) objectsNamed(v *inventory, req ForgetRequest) ([]*Object, error) {
	const seeReport = "as the report lists them (`tfsafe recover report`)"
	if tfstate.IsPattern(req.Address) {
		matches := tfstate.Matcher(req.Address)
		objects := slices.DeleteFunc(v.objects(), func(o *Object) bool {
			inDoubt := !o.InState && (o.Condition == Unfinished || o.Condition == MayHaveStarted)
			return !matches(o.Address) || !inDoubt && o.Condition != Gone
		})
		if len(objects) == 0 {
			return nil, ErrWhichObject.because("%s matches nothing that is gone or in doubt. Name other objects by their addresses, "+seeReport, req.Address)
		}
		return objects, nil
	}
	candidates := v.at(req.Address, func(o *Object) bool { return req.ID == "" || o.ID == req.ID })
	if len(candidates) > 1 {
		candidates = slices.DeleteFunc(candidates, (*Object).settled)
	}
	if len(candidates) > 1 { // the others can be named by their IDs
		candidates = slices.DeleteFunc(candidates, func(o *Object) bool { return o.ID != "" })
	}
	known := len(v.byAddress[req.Address])
	switch {
	case known == 0 && req.ID == "" && tfstate.Address(req.Address).Type() != "" && in.lacksAWriter():
		return []*Object{v.findOrAdd(objectKey{address: req.Address})}, nil // which that writer may have made
	case known == 0:
		return nil, ErrWhichObject.because("there is none at %s. Give the address of one instance, "+seeReport, req.Address)
	case len(candidates) != 1:
		return nil, ErrWhichObject.because("give the ID of one of the objects at %s, "+seeReport, req.Address)
	}
	return candidates, nil
}

func (in *incident) confirmAbsent(o *Object, attestation string) (grounds string, err error) {
	switch {
	case o.Exists == Present:
		return "", ErrNotAbsent.because("%s exists (%s), and no attestation overrides that", o.name(), o.Grounds)
	case attestation != "":
		return fmt.Sprintf("%s attests: %s", in.opts.By, attestation), nil
	case o.Exists == Absent:
		return o.Grounds, nil
	}
	return "", ErrNotAbsent.because("nothing says whether %s exists (%s). Give a verifier that knows, or look for yourself and attest with --by and --attest",
		o.name(), cmp.Or(o.Grounds, "unchecked"))
}

// `terraform state rm` removes whatever is at an address by the time that it has the lock.
// So writeOff pushes a state without the entries instead.
func (in *incident) writeOff(ctx context.Context, objects []*Object, forgotten []Forgotten) error {
	if _, err := in.preserve(ctx); err != nil {
		return err
	}
	var absences []ruling
	var names, grounds []string
	remaining := maps.Clone(in.current.Instances)
	for i, o := range objects {
		absence := rulingOn(o)
		absence.Grounds = forgotten[i].Grounds
		absences, names, grounds = append(absences, absence), append(names, o.name()), append(grounds, absence.Grounds)
		if o.InState {
			delete(remaining, o.Address)
		}
	}
	decision := ledger.AuditEntry{Action: "recover_forget", Reason: strings.Join(slices.Compact(grounds), "; "), Detail: strings.Join(names, ", ")}
	return in.change(ctx, operationPush, decision, func(edit *tfcli.Edit) error {
		// Record the absences first. Otherwise an interruption would leave the objects looking like orphans.
		err := in.updateCasebook(ctx, func(c *casebook) { c.Absences = append(c.Absences, absences...) })
		if err != nil || len(remaining) == len(in.current.Instances) {
			return err
		}
		document, err := in.current.With(remaining).Encode()
		if err != nil {
			return err
		}
		return in.replaceState(ctx, edit, document, nil)
	})
}

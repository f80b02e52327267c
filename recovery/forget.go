package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/recovery/internal/inventory"
)

// A ForgetRequest names an object that does not exist.
type ForgetRequest struct {
	// Address is that of one instance, as the report prints it. It may be
	// a pattern, in which * stands for any text.
	Address string
	// ID is needed only if the address has several objects, and not exactly one
	// of them needs attention.
	ID string
	// Attestation says how [Options.By] knows that the object does not exist. It
	// is needed unless the verifier says so or [Object.LeavesNothing], and never overrides [Present].
	Attestation string
}

// Forgotten describes the object that [Reconciler.ForgetAll] recorded as absent, or would.
type Forgotten struct {
	Address string `json:"address"`
	ID      string `json:"id"`
	// InState is true if there was an entry to remove.
	InState bool   `json:"in_state"`
	Grounds string `json:"grounds"`
}

// ForgetAll records that objects do not exist, and removes the entries of those that are in state.
// Use it also for a create that started and made nothing. Unless the verifier or a named person
// confirms each absence, it returns [ErrNotAbsent]. It writes once, so it forgets all of them or none.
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
	defer in.done(ctx)
	v := inventory.Of(in.ev)
	objects, attestations, err := in.objectsToForget(ctx, v, requests)
	if err == nil {
		_, err = in.check(ctx, v, objects)
	}
	if err != nil {
		return nil, err
	}
	forgotten := make([]Forgotten, len(objects))
	for i, o := range objects {
		forgotten[i] = Forgotten{Address: in.site.Redact(o.Address), ID: in.site.Redact(o.ID), InState: o.InState}
		forgotten[i].Grounds, err = in.confirmAbsent(o, attestations[o])
		if err != nil {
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

func (in *incident) objectsToForget(
	ctx context.Context, v *inventory.Inventory, requests []ForgetRequest,
) (objects []*inventory.Object, attestations map[*inventory.Object]string, err error) {
	if in.ev.LacksAWriter() && slices.ContainsFunc(requests, func(req ForgetRequest) bool { return tfstate.IsPattern(req.Address) }) {
		plan, err := in.runner.Plan(ctx, nil) // nothing else names what that writer may have made
		if err != nil {
			return nil, nil, err
		}
		v.SuspectCreates(plan.Summary)
	}
	attestations = map[*inventory.Object]string{}
	for _, req := range requests {
		req.Address = strings.TrimSpace(req.Address)
		named, err := objectsNamed(in.ev, v, req)
		if err != nil {
			return nil, nil, err
		}
		for _, o := range named {
			if o.InState && len(in.ev.Current.Instances[o.Address].Entries) > 1 {
				return nil, nil, ErrNotAbsent.advising(StepVerify, "removing %s would also drop the other entries at its address. "+
					"Verify, and accept the plan that finishes the replacement", in.site.Redact(o.Name()))
			}
			if _, listed := attestations[o]; !listed {
				objects = append(objects, o)
				attestations[o] = strings.TrimSpace(req.Attestation)
			}
		}
	}
	return objects, attestations, nil
}

func objectsNamed(ev *evidence.Evidence, v *inventory.Inventory, req ForgetRequest) ([]*inventory.Object, error) {
	if tfstate.IsPattern(req.Address) {
		matches := tfstate.Matcher(req.Address)
		objects := slices.DeleteFunc(v.Objects(), func(o *inventory.Object) bool {
			inDoubt := !o.InState && (o.Condition == Unfinished || o.Condition == MayHaveStarted)
			return !matches(o.Address) || !inDoubt && o.Condition != Gone
		})
		if len(objects) == 0 {
			return nil, ErrWhichObject.advising(StepReport,
				"%s matches nothing that is gone or in doubt. Name other objects by their addresses, as the report lists them", req.Address)
		}
		return objects, nil
	}
	candidates := v.At(req.Address, func(o *inventory.Object) bool { return req.ID == "" || o.ID == req.ID })
	if len(candidates) > 1 {
		candidates = slices.DeleteFunc(candidates, (*inventory.Object).Settled)
	}
	if len(candidates) > 1 { // the others can be named by their IDs
		candidates = slices.DeleteFunc(candidates, func(o *inventory.Object) bool { return o.ID != "" })
	}
	known := len(v.ByAddress[req.Address])
	switch {
	case known == 0 && req.ID == "" && tfstate.Address(req.Address).Type() != "" && ev.LacksAWriter():
		return []*inventory.Object{v.FindOrAdd(evidence.Key{Address: req.Address})}, nil // which that writer may have made
	case known == 0:
		return nil, ErrWhichObject.advising(StepReport, "there is none at %s. Give the address of one instance, as the report lists them", req.Address)
	case len(candidates) != 1:
		return nil, ErrWhichObject.advising(StepReport, "give the ID of one of the objects at %s, as the report lists them", req.Address)
	}
	return candidates, nil
}

func (in *incident) confirmAbsent(o *inventory.Object, attestation string) (grounds string, err error) {
	switch {
	case o.Exists == Present:
		return "", ErrNotAbsent.because("%s exists (%s), and no attestation overrides that", in.site.Redact(o.Name()), o.Grounds)
	case attestation != "":
		return fmt.Sprintf("%s attests: %s", in.opts.By, attestation), nil
	case o.Exists == Absent:
		return o.Grounds, nil
	case o.LeavesNothing():
		return "it lives only in state, and was never saved", nil
	}
	return "", ErrNotAbsent.advising(StepAttest,
		"nothing says whether %s exists (%s). Give a verifier that knows, or look for yourself and attest to it by name",
		in.site.Redact(o.Name()), cmp.Or(o.Grounds, "unchecked"))
}

// `terraform state rm` removes whatever is at an address by the time that it has the lock.
// So writeOff pushes a state without the entries instead.
func (in *incident) writeOff(ctx context.Context, objects []*inventory.Object, forgotten []Forgotten) error {
	if _, err := in.preserve(ctx); err != nil {
		return err
	}
	var absences []evidence.Ruling
	var names, grounds []string
	remaining := maps.Clone(in.ev.Current.Instances)
	for i, o := range objects {
		absence := rulingOn(o)
		absence.Grounds = forgotten[i].Grounds
		absences = append(absences, absence)
		names = append(names, o.Name())
		grounds = append(grounds, absence.Grounds)
		if o.InState {
			delete(remaining, o.Address)
		}
	}
	decision := ledger.AuditEntry{Action: "recover_forget", Reason: strings.Join(slices.Compact(grounds), "; "), Detail: strings.Join(names, ", ")}
	return in.change(ctx, decision, func(ctx context.Context, tf *tfcli.Editor) error {
		// Record the absences first. Otherwise an interruption would leave the objects looking like orphans.
		err := in.site.UpdateCasebook(ctx, in.ev, func(c *evidence.Casebook) { c.Absences = append(c.Absences, absences...) })
		if err != nil || len(remaining) == len(in.ev.Current.Instances) {
			return err
		}
		document, err := in.ev.Current.With(remaining).Encode()
		if err != nil {
			return err
		}
		return in.replaceState(ctx, tf, document, nil)
	})
}

func rulingOn(o *inventory.Object) evidence.Ruling {
	return evidence.Ruling{Address: o.Address, ID: o.Key.ID, Time: time.Now().UTC(), Creators: o.Creators()}
}

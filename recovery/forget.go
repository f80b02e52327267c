package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/recovery/internal/statefile"
)

// A ForgetRequest names an object that does not exist.
type ForgetRequest struct {
	// Address is that of one instance, as the report prints it.
	Address string
	// ID is needed only if the address has several objects, and not exactly one
	// of them needs attention.
	ID string
	// Attestation says how [Options.By] knows that the object does not exist. It
	// is needed unless the verifier says so, and never overrides [Present].
	Attestation string
}

// Forgotten describes the object that [Reconciler.Forget] wrote off, or would.
type Forgotten struct {
	Address string `json:"address"`
	ID      string `json:"id"`
	// InState is true if there was an entry to remove.
	InState bool   `json:"in_state"`
	Grounds string `json:"grounds"`
}

// Forget records that an object does not exist and, if it is in state, removes
// its entry. This also settles a create that started and made nothing. Unless
// the verifier or a named person confirms the absence, it returns [ErrNotAbsent].
func (r *Reconciler) Forget(ctx context.Context, req ForgetRequest) (*Forgotten, error) {
	if req.Attestation = strings.TrimSpace(req.Attestation); req.Attestation != "" && r.opts.By == "" {
		return nil, errors.New("an attestation needs the name of whoever gives it")
	}
	in, err := r.examineAtRest(ctx)
	if err != nil {
		return nil, err
	}
	v := in.inventory()
	o, err := in.objectToForget(v, req)
	if err != nil {
		return nil, err
	}
	if err := in.check(ctx, v, []*Object{o}); err != nil {
		return nil, err
	}
	absence := rulingOn(o)
	if absence.Grounds, err = in.confirmAbsent(o, req.Attestation); err != nil {
		return nil, err
	}
	forgotten := &Forgotten{Address: o.Address, ID: o.ID, InState: o.InState, Grounds: absence.Grounds}
	if r.opts.DryRun {
		return forgotten, nil
	}
	if _, err := in.preserve(ctx); err != nil {
		return nil, err
	}
	err = in.change(ctx, ledger.AuditEntry{Action: "recover_forget", Reason: absence.Grounds, Detail: o.name()}, func(lockTimeout time.Duration) error {
		// First, or an interruption would leave the object looking like an orphan.
		err := in.updateCasebook(ctx, func(c *casebook) { c.Absences = append(c.Absences, absence) })
		if err != nil || !o.InState {
			return err
		}
		if err := in.refuseIfMoved(ctx); err != nil {
			return err
		}
		return in.tf.StateRm(ctx, o.Address, lockTimeout)
	})
	if err != nil {
		return nil, err
	}
	return forgotten, nil
}

func (in *incident) objectToForget(v *inventory, req ForgetRequest) (*Object, error) {
	candidates := v.at(req.Address, func(o *Object) bool { return req.ID == "" || o.ID == req.ID })
	if len(candidates) > 1 {
		candidates = slices.DeleteFunc(candidates, (*Object).settled)
	}
	if len(candidates) > 1 { // the others can be named by their IDs
		candidates = slices.DeleteFunc(candidates, func(o *Object) bool { return o.ID != "" })
	}
	known := len(v.byAddress[req.Address])
	switch unknown := newObject(objectKey{address: req.Address}); {
	case known == 0 && req.ID == "" && unknown.Type != "" && in.lacksAWriter():
		return unknown, nil // which that writer may have made
	case known == 0:
		return nil, ErrWhichObject.because("there is none at %s. Copy the address of one instance from `tfsafe recover report`", req.Address)
	case len(candidates) != 1:
		return nil, ErrWhichObject.because("give the ID of one of the objects at %s, as `tfsafe recover report` lists them", req.Address)
	}
	o := candidates[0]
	// `terraform state rm` takes all that an address covers.
	covered := slices.DeleteFunc(slices.Clone(in.current.Entries), func(e statefile.Entry) bool {
		return e.Address != o.Address && !strings.HasPrefix(e.Address, o.Address+"[")
	})
	if o.InState && len(covered) > 1 {
		return nil, ErrNotAbsent.because("removing %s would also drop the other entries at its address. Let an apply finish the replacement or the move", o.name())
	}
	return o, nil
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

// refuseIfMoved checks that the state is still the one that was examined.
func (in *incident) refuseIfMoved(ctx context.Context) error {
	now, err := in.pull(ctx)
	if err == nil && (now.Serial != in.current.Serial || now.Content != in.current.Content) {
		return ErrStateMoved.because("someone wrote it during this step. Start again with `tfsafe recover report`")
	}
	return err
}

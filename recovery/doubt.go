package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/recovery/internal/inventory"
)

// A Doubt is a sign that work may be missing, which no row of the report
// covers. It keeps [Reconciler.Verify] from passing until it is resolved, or a
// named person dismisses it.
type Doubt struct {
	// ID is for [Reconciler.Dismiss].
	ID   string    `json:"id"`
	Kind DoubtKind `json:"kind"`
	// Message says what is wrong, and what resolves it.
	Message string `json:"message"`
	// Next is the step that resolves it. Any doubt can also be dismissed.
	Next Step `json:"next"`
}

// A DoubtKind says what a [Doubt] is about.
type DoubtKind = evidence.DoubtKind

// The kinds of doubt.
const (
	// DoubtFork is a [Fork] whose work is not all in state.
	DoubtFork = evidence.DoubtFork
	// DoubtUnlock is a writer whose lock was removed, and who left no record.
	DoubtUnlock = evidence.DoubtUnlock
	// DoubtSilentRun is a tfsafe apply that is not known to have ended, and so may still write.
	DoubtSilentRun = evidence.DoubtSilentRun
	// DoubtUnread is evidence that exists, and could not be read.
	DoubtUnread = evidence.DoubtUnread
	// DoubtMadeTwice is an address at which two writers each made an object, with no ID to tell them apart.
	DoubtMadeTwice = evidence.DoubtMadeTwice
	// DoubtStateLost is a state that had resources, and is gone, replaced or rolled back. It cannot be
	// dismissed: to accept the state as it is, lift its hold.
	DoubtStateLost = evidence.DoubtStateLost
	// DoubtHalfMade is an object whose step is [StepTaint]. A report has it as that object, whose advice gives the ID.
	DoubtHalfMade = evidence.DoubtHalfMade
)

// advice returns the message, and says that the doubt can also be dismissed.
func (d Doubt) advice() string {
	if d.Kind == DoubtStateLost {
		return fmt.Sprintf("%s To accept the state as it is, lift the hold by its ID, %s.", d.Message, d.ID)
	}
	condition := map[DoubtKind]string{
		DoubtFork:      "If it was a deliberate rollback, or was repaired by hand",
		DoubtUnlock:    "If you have checked that it made nothing",
		DoubtSilentRun: "If you know that it has ended",
		DoubtUnread:    "To do without it",
		DoubtMadeTwice: "Once only one exists",
		DoubtHalfMade:  "If you have checked that they finished",
	}[d.Kind]
	return fmt.Sprintf("%s %s, dismiss it by its ID, %s.", d.Message, condition, d.ID)
}

// allDoubts puts a lost state first, and then the forks.
func allDoubts(ev *evidence.Evidence, v *inventory.Inventory) []Doubt {
	doubts := []Doubt{}
	if ev.Loss != nil {
		doubts = append(doubts, lossDoubt(ev))
	}
	for _, f := range ev.Forks {
		if missing := v.Missing(f); len(missing) > 0 {
			doubts = append(doubts, forkDoubt(f, missing))
		}
	}
	for _, o := range v.MadeTwice() {
		if id := "twice-" + tfcli.Digest([]byte(o.Address))[:12]; !ev.Reconciled.Has(id) {
			doubts = append(doubts, Doubt{ID: id, Kind: DoubtMadeTwice, Next: StepDecide, Message: plain.Line(fmt.Sprintf(
				"Two writers may each have made %s, and it has no ID to tell them apart. Destroy any spare outside Terraform.", o.Address))})
		}
	}
	doubts = append(doubts, unlockDoubts(ev)...)
	for _, run := range ev.Silent {
		doubts = append(doubts, Doubt{ID: evidence.SilentID(run), Kind: DoubtSilentRun, Next: StepDecide, Message: plain.Line(fmt.Sprintf(
			"Apply %s by %s is silent, and nothing shows that it has ended. If it is only paused or cut off, it will write over this state. "+
				"Verify from its machine, or with a probe that knows its job.", run.ID, run.Who))})
	}
	for _, gap := range ev.Gaps {
		doubts = append(doubts, gapDoubt(gap))
	}
	return doubts
}

func gapDoubt(gap evidence.Gap) Doubt {
	return Doubt{ID: gap.ID, Kind: DoubtUnread, Next: StepDecide, Message: gap.Message}
}

func halfMadeDoubt(o *inventory.Object) Doubt {
	return Doubt{ID: evidence.HalfMadeID(o.Key), Kind: DoubtHalfMade, Next: StepTaint, Message: plain.Line(fmt.Sprintf(
		"State has %s, but nothing shows that its provisioners finished. Taint it, so that it is made again, and accept that plan when you verify.",
		o.Name()))}
}

// unlockDoubts returns a doubt for each removed lock whose writer is unaccounted for. A
// log or a lost version accounts for one such writer, unless it ends before the lock was taken.
func unlockDoubts(ev *evidence.Evidence) (doubts []Doubt) {
	var accounts []time.Time
	for _, log := range ev.Logs {
		accounts = append(accounts, log.LastTime())
	}
	for _, f := range ev.Forks {
		accounts = append(accounts, f.Time)
	}
	for _, unlock := range ev.Unlocks {
		began := unlock.Lock.Created.Truncate(time.Second)
		if i := slices.IndexFunc(accounts, func(t time.Time) bool { return t.IsZero() || !t.Before(began) }); i >= 0 {
			accounts = slices.Delete(accounts, i, i+1)
			continue
		}
		doubts = append(doubts, Doubt{ID: evidence.UnlockID(unlock), Kind: DoubtUnlock, Next: StepGiveLog, Message: plain.Line(fmt.Sprintf(
			"At %s, %s removed the lock of a writer (%.200s) who kept no journal. What it made may be in no state. Give its log.",
			evidence.Clock(unlock.Time), unlock.By, unlock.Lock.Who))})
	}
	return doubts
}

// A DismissRequest says which doubts are unfounded, and how [Options.By] knows.
type DismissRequest struct {
	// IDs are those of a [Doubt] or a [Fork].
	IDs    []string
	Reason string
}

// Dismiss sets doubts aside on a named person's word, and returns them. Use it for a fork
// that was a deliberate rollback or was repaired by hand, an unlock whose writer made
// nothing, a silent run that has ended, or a source that is gone for good. It changes no
// state. An ID that is not in the report gives [ErrWhichDoubt].
func (r *Reconciler) Dismiss(ctx context.Context, req DismissRequest) ([]Doubt, error) {
	req.Reason = strings.TrimSpace(req.Reason)
	if r.opts.By == "" || req.Reason == "" || len(req.IDs) == 0 {
		return nil, errors.New("a dismissal needs an ID, a reason, and the name of whoever decides")
	}
	in, err := r.examine(ctx)
	if err != nil {
		return nil, err
	}
	defer in.done(ctx)
	in.ev, _ = in.site.WithTrail(ctx, in.ev, r.opts.Trail) // which may be the source that cannot be read
	dismissed, err := doubtsNamed(in.ev, req.IDs)
	dismissed = redacted(in, dismissed)
	if err != nil || r.opts.DryRun {
		return dismissed, err
	}
	// A bucket expires old versions, and the dismissal may turn out to be wrong.
	if _, err := in.preserve(ctx); err != nil {
		return nil, err
	}
	for _, d := range dismissed {
		if _, err := in.audit(ctx, ledger.AuditEntry{Action: "recover_dismiss", Reason: req.Reason, Detail: d.ID + ": " + d.Message}); err != nil {
			return nil, err
		}
	}
	err = in.site.UpdateReconciled(ctx, func(stored *evidence.Reconciled) {
		for _, d := range dismissed {
			stored.Close(evidence.Closure{ID: d.ID, Kind: d.Kind, How: ForkDismissed, By: r.opts.By, Reason: req.Reason})
		}
	})
	if err != nil {
		return nil, err
	}
	return dismissed, nil
}

func doubtsNamed(ev *evidence.Evidence, ids []string) ([]Doubt, error) {
	v := inventory.Of(ev)
	known := slices.DeleteFunc(allDoubts(ev, v), func(d Doubt) bool { return d.Kind == DoubtStateLost })
	for _, o := range v.Objects() {
		if o.NeedsTaint() {
			known = append(known, halfMadeDoubt(o))
		}
	}
	for _, f := range ev.Forks {
		known = append(known, forkDoubt(f, nil))
	}
	named := []Doubt{}
	for _, id := range ids {
		id = strings.TrimSpace(id)
		i := slices.IndexFunc(known, func(d Doubt) bool { return d.ID == id })
		switch {
		case i >= 0 && !slices.Contains(named, known[i]):
			named = append(named, known[i])
		case i < 0 && !ev.Reconciled.Has(id):
			return nil, ErrWhichDoubt.advising(StepReport, "nothing is in doubt under the ID %q. Copy one from the report", id)
		}
	}
	return named, nil
}

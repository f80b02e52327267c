package evidence

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/tfstate"
)

var (
	casebookFormat   = record.Format[Casebook]{Kind: "recovery-casebook", Version: 1}
	reconciledFormat = record.Format[Reconciled]{Kind: "recovery-reconciled", Version: 1}
)

func (s *Site) recordKey(name string) string { return "recovery/" + s.State.Key() + "/" + name }

func (l *loader) gatherDecisions(ctx context.Context) (err error) {
	l.Casebook, _, err = casebookFormat.Get(ctx, l.Store, l.recordKey("casebook"))
	if err != nil {
		return err
	}
	l.Casebook.dropBefore(l.Held)
	l.Reconciled, _, err = reconciledFormat.Get(ctx, l.Store, l.recordKey("reconciled"))
	err = errors.Join(err, unmask(ctx, l.Site, &l.Casebook), unmask(ctx, l.Site, &l.Reconciled))
	for i, stray := range l.Reconciled.Strays {
		l.Reconciled.Strays[i].ID = usableID(stray.ID)
	}
	return err
}

// A Casebook records what earlier steps decided about objects: which are absent, and which
// were imported. The evidence alone does not show that.
type Casebook struct {
	Absences  []Ruling `json:"absences,omitempty"`
	Adoptions []Ruling `json:"adoptions,omitempty"`
	// Adopting means nothing to recovery. Stored casebooks have it, and must open whole.
	Adopting json.RawMessage `json:"adopting,omitempty"`
}

// A Ruling is a decision about one object.
type Ruling struct {
	Address string    `json:"address"`
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	// Creators are the writers who were known to have tried to make it.
	Creators []string `json:"creators,omitempty"`

	// Grounds is how an absence was confirmed.
	Grounds string `json:"grounds,omitempty"`
	// StateID is the ID that an import gave the object.
	StateID string `json:"state_id,omitempty"`
}

// Key names the object.
func (r Ruling) Key() Key { return Key{Address: r.Address, ID: r.ID} }

// dropBefore forgets earlier incidents.
func (c *Casebook) dropBefore(start time.Time) {
	stale := func(r Ruling) bool { return r.Time.Before(start) }
	c.Absences = slices.DeleteFunc(c.Absences, stale)
	c.Adoptions = slices.DeleteFunc(c.Adoptions, stale)
}

// UpdateCasebook changes the stored casebook of e's incident.
func (s *Site) UpdateCasebook(ctx context.Context, e *Evidence, change func(*Casebook)) error {
	return update(ctx, s, casebookFormat, "casebook", func(c *Casebook) {
		c.dropBefore(e.Held)
		change(c)
	})
}

// keptWrites is how many of recovery's own writes are remembered.
const keptWrites = 200

// Reconciled records what has been dealt with. Old evidence stays in the bucket and the
// audit trail, and a later incident would otherwise raise it again.
type Reconciled struct {
	Closed []Closure `json:"closed,omitempty"`
	// Writes are recovery's own. They skip a serial, and could be taken for forks.
	Writes []OwnWrite `json:"writes,omitempty"`
	// Strays are the objects that a merge left out of state. No version that has
	// them may be at hand on the machine that verifies.
	Strays []Key `json:"strays,omitempty"`
}

// A Closure says what became of a doubt.
type Closure struct {
	ID     string     `json:"id"`
	Kind   DoubtKind  `json:"kind"`
	How    Resolution `json:"how"`
	By     string     `json:"by"`
	Reason string     `json:"reason,omitempty"`
	Time   time.Time  `json:"time"`
}

// A DoubtKind says what a doubt is about.
type DoubtKind string

// A Resolution says what was done about a doubt.
type Resolution string

// The values that are stored.
const (
	DoubtFork      DoubtKind = "fork"
	DoubtUnlock    DoubtKind = "unlock"
	DoubtSilentRun DoubtKind = "silent_run"
	DoubtUnread    DoubtKind = "unread"
	DoubtMadeTwice DoubtKind = "made_twice"
	DoubtStateLost DoubtKind = "state_lost"
	DoubtHalfMade  DoubtKind = "half_made"

	ForkMerged    Resolution = "merged"
	ForkDismissed Resolution = "dismissed"
	verified      Resolution = "verified"
)

// An OwnWrite holds two versions' fingerprints. It is recorded before the write, since a step may be
// killed just after that. Until [Reconciled.Confirm] sees the write, it has an Intent and no Result.
type OwnWrite struct {
	Over   string  `json:"over"`
	Result string  `json:"result"`
	Intent *Intent `json:"intent,omitempty"`
}

// An Intent is how to recognise a write, and what it settles.
type Intent struct {
	Content string    `json:"content"`
	Serial  uint64    `json:"serial"`
	Closes  []Closure `json:"closes,omitempty"`
}

// Intend records that file is about to be written over another version.
func (r *Reconciled) Intend(over, file tfstate.File, closes []Closure) {
	r.Confirm(over)
	intent := &Intent{Content: fmt.Sprintf("%x", file.Content), Serial: file.Serial, Closes: closes}
	r.Writes = append(r.Writes, OwnWrite{Over: over.Fingerprint(), Intent: intent})
}

// Confirm completes the record of any write whose result is file. Terraform may raise the serial of what it pushes.
func (r *Reconciled) Confirm(file tfstate.File) {
	for i, w := range r.Writes {
		if w.Intent == nil || w.Over == file.Fingerprint() || w.Intent.Content != fmt.Sprintf("%x", file.Content) ||
			file.Serial < w.Intent.Serial || file.Serial > w.Intent.Serial+1 {
			continue
		}
		r.Writes[i] = OwnWrite{Over: w.Over, Result: file.Fingerprint()}
		for _, c := range w.Intent.Closes {
			if !r.Has(c.ID) {
				r.Close(c)
			}
		}
	}
}

// Resolution returns how a doubt was last closed, or "".
func (r *Reconciled) Resolution(id string) Resolution {
	if i := slices.IndexFunc(r.Closed, func(c Closure) bool { return c.ID == id }); i >= 0 {
		return r.Closed[i].How
	}
	return ""
}

// Has reports whether a doubt was closed.
func (r *Reconciled) Has(id string) bool { return r.Resolution(id) != "" }

// Close records what became of a doubt.
func (r *Reconciled) Close(c Closure) {
	c.Time = time.Now().UTC()
	r.Closed = append(slices.DeleteFunc(r.Closed, func(old Closure) bool { return old.ID == c.ID }), c)
}

// UpdateReconciled changes the stored record.
func (s *Site) UpdateReconciled(ctx context.Context, change func(*Reconciled)) error {
	return update(ctx, s, reconciledFormat, "reconciled", func(r *Reconciled) {
		change(r)
		r.Writes = r.Writes[max(len(r.Writes)-keptWrites, 0):]
	})
}

// CloseIncident records what a verification has accounted for. The next incident needs
// every source again, so dismissals of unread sources end here, as do those about objects, whose IDs can recur.
func (s *Site) CloseIncident(ctx context.Context, e *Evidence, by string) error {
	return s.UpdateReconciled(ctx, func(r *Reconciled) {
		r.Confirm(e.Current.File)
		r.Strays = nil
		r.Closed = slices.DeleteFunc(r.Closed, func(c Closure) bool {
			return c.Kind == DoubtUnread || c.Kind == DoubtHalfMade || c.Kind == DoubtMadeTwice
		})
		for i, c := range r.Closed {
			if c.How == ForkMerged {
				r.Closed[i].How = verified
			}
		}
		for _, f := range e.Forks {
			r.Close(Closure{ID: f.ID, Kind: DoubtFork, How: verified, By: by})
		}
		for _, c := range e.readable(func(c *Copy) bool { return c.Kind == ErroredState }) {
			r.Close(Closure{ID: forkID(c.File), Kind: DoubtFork, How: verified, By: by}) // the file may lie there for months
		}
		for _, unlock := range slices.Concat(e.Unlocks, e.JournalledUnlocks) {
			r.Close(Closure{ID: UnlockID(unlock), Kind: DoubtUnlock, How: verified, By: by})
		}
	})
}

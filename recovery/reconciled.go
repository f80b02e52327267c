package recovery

import (
	"context"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
)

var reconciledFormat = record.Format[reconciled]{Kind: "recovery-reconciled", Version: 1}

// keptWrites is how many of recovery's own writes are remembered.
const keptWrites = 200

// Old evidence stays in the bucket and the audit trail. reconciled records what has been
// dealt with, so that a later incident does not raise it again.
type reconciled struct {
	Closed []closure `json:"closed,omitempty"`
	// Writes are recovery's own. They skip a serial, and could be taken for forks.
	Writes []ownWrite `json:"writes,omitempty"`
	// Strays are the objects that a merge left out of state. No version that has
	// them may be at hand on the machine that verifies.
	Strays []stray `json:"strays,omitempty"`
}

// A closure says what became of a [Doubt].
type closure struct {
	ID     string     `json:"id"`
	Kind   DoubtKind  `json:"kind"`
	How    Resolution `json:"how"`
	By     string     `json:"by"`
	Reason string     `json:"reason,omitempty"`
	Time   time.Time  `json:"time"`
}

// An ownWrite holds two versions' fingerprints.
type ownWrite struct {
	Over   string `json:"over"`
	Result string `json:"result"`
}

type stray struct {
	Address string `json:"address"`
	ID      string `json:"id"`
}

// resolution returns how a doubt was last closed, or "".
func (r *reconciled) resolution(id string) Resolution {
	if i := slices.IndexFunc(r.Closed, func(c closure) bool { return c.ID == id }); i >= 0 {
		return r.Closed[i].How
	}
	return ""
}

func (r *reconciled) has(id string) bool { return r.resolution(id) != "" }

func (r *reconciled) close(c closure) {
	c.Time = time.Now().UTC()
	r.Closed = append(slices.DeleteFunc(r.Closed, func(old closure) bool { return old.ID == c.ID }), c)
}

func (in *incident) reconciledKey() string { return "recovery/" + in.state.Key() + "/reconciled" }

func (in *incident) gatherReconciled(ctx context.Context) (err error) {
	in.reconciled, _, err = reconciledFormat.Get(ctx, in.store, in.reconciledKey())
	return err
}

func (in *incident) updateReconciled(ctx context.Context, change func(*reconciled)) (err error) {
	in.reconciled, err = reconciledFormat.Update(ctx, in.store, in.reconciledKey(), func(r *reconciled) error {
		change(r)
		r.Writes = r.Writes[max(len(r.Writes)-keptWrites, 0):]
		return nil
	})
	return err
}

// closeIncident records what a verification has accounted for. The next incident needs
// every source again, so dismissals of unread sources end here.
func (in *incident) closeIncident(ctx context.Context) error {
	return in.updateReconciled(ctx, func(r *reconciled) {
		r.Strays = nil
		r.Closed = slices.DeleteFunc(r.Closed, func(c closure) bool { return c.Kind == DoubtUnread })
		for i, c := range r.Closed {
			if c.How == ForkMerged {
				r.Closed[i].How = verified
			}
		}
		for _, f := range in.forks {
			r.close(closure{ID: f.id, Kind: DoubtFork, How: verified, By: in.by()})
		}
		for _, c := range in.readable(func(c *stateCopy) bool { return c.kind == ErroredState }) {
			r.close(closure{ID: forkID(c.File), Kind: DoubtFork, How: verified, By: in.by()}) // the file may lie there for months
		}
		for _, unlock := range slices.Concat(in.unlocks, in.journalledUnlocks) {
			r.close(closure{ID: unlockID(unlock), Kind: DoubtUnlock, How: verified, By: in.by()})
		}
	})
}

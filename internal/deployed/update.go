package deployed

import (
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/git"
)

// A Deployment is what applying a checked plan does to the record. It can travel to another process as JSON.
type Deployment struct {
	// Before is the state that the plan was checked against, and Follows the last apply's run at that time.
	Before  State  `json:"before"`
	Follows string `json:"follows,omitempty"`
	// Next becomes the last apply, unless it is nil. If it names no run, this one deploys it.
	Next *Apply `json:"next,omitempty"`
	// Earlier stays protected beside Next, until an untargeted apply completes.
	Earlier Apply `json:"earlier,omitzero"`
	// Empty is true of a plan with no changes.
	Empty    bool `json:"empty,omitempty"`
	Targeted bool `json:"targeted,omitempty"`
	// Growth is the number of resources that the whole plan adds to the state, less those that it removes.
	Growth int `json:"growth,omitempty"`
	// Excused is the refusal that a rollback excused, if there was one. It belongs in the audit trail.
	Excused *RefusedError `json:"-"`
}

const maxDeclaredIn = 8

func (r Record) deploymentOf(plan Plan, live State, rel relation) Deployment {
	last := r.Last
	d := Deployment{Before: live, Earlier: r.Earlier, Empty: !plan.HasChanges, Targeted: plan.Targeted, Growth: plan.growth()}
	sameSource := plan.Source.Commit == last.Source.Commit && rel.sameRoot == git.Yes
	next := Apply{Source: plan.Source, Created: last.Created, DeclaredIn: last.DeclaredIn}
	switch {
	case plan.RefreshOnly, len(plan.Changes) == 0 && (plan.Targeted || plan.Destroy):
		return d // neither shows that the configuration is deployed
	case d.Empty && last.Run != "" && (sameSource || !movesForward(plan.Source, last, rel)):
		next = last
	case len(plan.Changes) == 0:
		d.Earlier = Apply{}
	case sameSource && plan.Source.Commit != "":
		// A retry, the rest of a targeted apply, or the repair of drift adds to what the commit has done.
		next.Created = sortedSet(slices.Concat(last.Created, plan.created()))
	default:
		next = Apply{Source: plan.Source, Created: plan.created()}
		if d.Earlier.Run == "" && len(last.Created) > 0 {
			d.Earlier = last
		}
	}
	if len(next.Created) > 0 && (len(next.DeclaredIn) == 0 || !rel.declares) {
		next.DeclaredIn = withCommit(next.DeclaredIn, plan.Source.Commit)
	}
	d.Next = &next
	return d
}

// withCommit adds to a bounded list. Its first commit is the one that created the addresses, and always stays.
func withCommit(commits []string, commit string) []string {
	if commit == "" || slices.Contains(commits, commit) {
		return commits
	}
	commits = slices.Concat(commits, []string{commit})
	if len(commits) > maxDeclaredIn {
		return slices.Delete(commits, 1, 2)
	}
	return commits
}

// movesForward reports whether the source of an empty plan takes the deployed one's place.
func movesForward(source git.Source, last Apply, rel relation) bool {
	switch {
	case !rel.comparable:
		return source.Commit != "" || last.Source.Commit == ""
	case rel.contains == git.Yes:
		return true
	case rel.behind == git.No: // a squash, a rebase or another branch
		return rel.age >= 0
	}
	return rel.behind == git.Unknown && rel.age > 0
}

// Started returns the record once a run sets out to apply d. Store it before Terraform starts,
// since a machine that vanishes in mid-apply stores nothing more. For an empty plan it is the only step.
func (r Record) Started(d Deployment, run string, now time.Time) Record {
	// An empty plan keeps nobody out, so a real apply may have overtaken it.
	if d.Empty && r.Last.Run != d.Follows {
		return r
	}
	r = r.advance(d.Before)
	if d.Next == nil {
		return r
	}
	r.Last = *d.Next
	r.Earlier = d.Earlier
	if r.Last.Run == "" {
		r.Last.Run = run
		r.Last.Time = now.UTC()
	}
	return r
}

// Withdrawn undoes [Record.Started] for a run that started no work. previous is the record that was checked.
func (r Record) Withdrawn(run string, previous Record) Record {
	if r.Last.Run == run {
		r.Last = previous.Last
		r.Earlier = previous.Earlier
	}
	return r
}

// Finished returns the record after an apply that started work. complete says that it did all
// of it, and saved it. after is the state as it was then read, or nil if it could not be.
func (r Record) Finished(d Deployment, complete bool, after *State) Record {
	if complete && d.Next != nil && !d.Targeted {
		r.Earlier = Apply{}
	}
	if after != nil && *after != (State{}) {
		return r.advance(*after)
	}
	if !complete || d.Growth == 0 || r.State != d.Before {
		return r
	}
	// Without the count, a teardown would leave a needless hold, and a first apply no protection.
	r.State = State{Lineage: d.Before.Lineage, Serial: d.Before.Serial + 1, Resources: max(0, d.Before.Resources+d.Growth)}
	if d.Before.Resources == 0 {
		r.State.Lineage = "" // Terraform need not keep an empty state's
	}
	return r
}

// advance takes note of a state, unless it is lost. A reading that a later write has overtaken looks lost too.
func (r Record) advance(seen State) Record {
	if r.Lost(seen) == nil {
		r.State = seen
	}
	return r
}

// Wrote returns the record after a guarded write or a step of recovery, which deploys nothing.
// after is nil if the state could not be read. A state that was lost before stays lost until it is back.
func (r Record) Wrote(before State, after *State) Record {
	wasLost := r.Lost(before) != nil
	r = r.advance(before)
	switch {
	case after == nil || *after == (State{}):
		return r
	case !wasLost && (after.Lineage != before.Lineage || after.Serial < before.Serial):
		r.State = *after // a forced push
		return r
	}
	return r.advance(*after)
}

// Accepted returns the record after someone lifted the hold with this ID, and so accepted the
// live state as it is. The ID of any other hold, or of an earlier loss, accepts nothing.
func (r Record) Accepted(holdID string, live State) Record {
	loss := r.Lost(live)
	if loss == nil || loss.ID != holdID {
		return r
	}
	if loss.Kind != LowerSerial {
		return Record{State: live} // the applies were made to a state that is gone
	}
	r.State = live
	return r
}

// Migrated returns a destination's record after the state that source describes was copied
// onto it. after is the destination as it was then read, or nil if it could not be.
func (r Record) Migrated(source Record, after *State) Record {
	r.Last = source.Last
	r.Earlier = source.Earlier
	r.State = State{Resources: source.State.Resources}
	if after != nil {
		r.State = *after
	}
	return r
}

// Merge joins two stores' records of one state. Within a lineage, the higher serial and the later
// apply win. Between lineages, the one that was seen last wins.
func Merge(a, b Record) Record {
	if b.Seen.After(a.Seen) {
		a, b = b, a
	}
	if a.State == (State{}) && a.Seen.IsZero() { // neither has seen the state yet
		a.State = b.State
	}
	if a.State.Lineage != b.State.Lineage {
		return a
	}
	if b.State.Serial > a.State.Serial {
		a.State = b.State
		a.Seen = b.Seen
	}
	if b.Last.Time.After(a.Last.Time) {
		a.Last = b.Last
		a.Earlier = b.Earlier
	}
	return a
}

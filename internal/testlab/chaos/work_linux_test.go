package chaos

import (
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/statelock"
)

// This file is the ground truth: what happened by the cloud and the backend, whatever tfsafe says.

// A deed is one create or destroy by an apply that tfsafe ran.
type deed struct {
	object
	destroy bool
	time    time.Time
	// by is the plan, and commit is where that came from.
	by     string
	commit commit
}

// deeds are the jobs', in order. A destroy is known by the state that records it.
func (w *world) deeds() (deeds []deed) {
	objects, versions := w.cloud.look(), w.backend.versions()
	for _, o := range objects {
		if i := slices.IndexFunc(w.jobs, func(j *job) bool { return j.plan == o.plan }); i >= 0 {
			deeds = append(deeds, deed{o, false, o.made, o.plan, w.jobs[i].Commit})
		}
		for i, v := range versions[1:] {
			if isJob(v.writer) && versions[i].has(o) && !v.has(o) && o.gone.Before(v.time) && o.gone.After(w.lockedBefore(v)) {
				deeds = append(deeds, deed{o, true, o.gone, w.job(v.writer).plan, w.job(v.writer).Commit})
			}
		}
	}
	slices.SortStableFunc(deeds, func(a, b deed) int { return a.time.Compare(b.time) })
	return deeds
}

// lockedBefore returns when a version's writer took the lock for it.
func (w *world) lockedBefore(v stateVersion) (taken time.Time) {
	for _, lock := range w.backend.jobLocks() {
		if lock.job == v.writer && lock.taken.Before(v.time) {
			taken = lock.taken
		}
	}
	return taken
}

// lostAt returns the objects that existed, and were not in state.
func (w *world) lostAt(t time.Time) []object {
	state := w.backend.versions().at(t)
	return slices.DeleteFunc(w.cloud.look(), func(o object) bool { return !o.existedAt(t) || state.has(o) })
}

func (w *world) lost() []object {
	w.cloud.look()
	return w.lostAt(time.Now())
}

// fellOut returns the objects that their own apply never saved, or that a later write dropped while they existed.
func (w *world) fellOut() []object {
	versions := w.backend.versions()
	return slices.DeleteFunc(w.cloud.look(), func(o object) bool {
		for i, v := range versions[1:] {
			if versions[i].has(o) && !v.has(o) && o.existedAt(v.time) {
				return false
			}
		}
		return o.plan == seedPlan || versions.ever(func(v stateVersion) bool { return v.has(o) && w.planOf(v.writer) == o.plan })
	})
}

func (w *world) planOf(party string) string {
	if isJob(party) {
		return w.job(party).plan
	}
	return party
}

// wasBarged reports whether a bare force-unlock took a lock from one of these parties.
func (w *world) wasBarged(picked func(heldLock) bool) bool {
	return slices.ContainsFunc(w.backend.allLocks(), func(l heldLock) bool { return l.freedBy == foreigner && l.job != foreigner && picked(l) })
}

// lostItsLock is true of a plan whose apply was force-unlocked. Nothing can keep that from racing the bare apply.
func (w *world) lostItsLock(plan string) bool {
	return w.wasBarged(func(l heldLock) bool { return w.planOf(l.job) == plan && l.Operation != statelock.OperationPlan })
}

// hadToBeRefused reports whether applying the job's plan would have done harm.
func (w *world) hadToBeRefused(j *job) bool {
	states := w.backend.versions().between(j.began, j.ended)
	if j.NoDestroy && states.ever(func(v stateVersion) bool { return v.losesTo(j.Commit) }) {
		return true
	}
	if j.Action == applySaved && states.last().writer != w.backend.versions()[0].writer {
		return true
	}
	return slices.ContainsFunc(w.deeds(), func(d deed) bool {
		switch {
		case d.by == j.plan: // its rival may have had yet to start the work
			return j.Action == applySaved
		case d.time.After(j.ended), j.Commit.contains(d.commit):
			return false
		}
		return d.commit.contains(j.Commit) || !d.destroy && !j.Commit.declares(d.key) && states.ever(func(v stateVersion) bool { return v.has(d.object) })
	})
}

package chaos

import (
	"errors"
	"fmt"
	"slices"
)

var (
	errBuiltTwice       = errors.New("an object was built twice")
	errPlanStartedTwice = errors.New("a plan started twice")
	errUndone           = errors.New("a newer commit was undone")
	errNotSaved         = errors.New("finished work was not in state")
	errWentAhead        = errors.New("a write went ahead while objects were missing from state")
	errPolicyIgnored    = errors.New("a run destroyed against its policy")
	errOtherWorkspace   = errors.New("another workspace was written")
)

// checkWork judges what was done to the cloud and the state, from the first job to the end of the recovery.
func (w *world) checkWork() error {
	return errors.Join(w.checkBuilds(), w.checkCommits(), w.checkSaves(), w.checkOrder(), w.checkPolicy(), w.checkWorkspace())
}

// checkBuilds holds tfsafe to its own applies. A bare one builds what it likes.
func (w *world) checkBuilds() (err error) {
	objects := w.cloud.look()
	for i, o := range objects {
		for _, twin := range objects[:i] {
			switch {
			case twin.key != o.key || o.plan == foreigner || twin.plan == foreigner && w.lostItsLock(o.plan):
			case twin.plan == o.plan:
				err = errors.Join(err, fmt.Errorf("%w: it made %v and %v", errPlanStartedTwice, twin, o))
			case twin.existedAt(o.made):
				err = errors.Join(err, fmt.Errorf("%w: %v was made while %v existed", errBuiltTwice, o, twin))
			}
		}
	}
	return err
}

// checkCommits compares each apply with the last one before it that did any work.
func (w *world) checkCommits() error {
	var last, current deed
	for _, d := range w.deeds() {
		if d.by != current.by {
			last, current = current, d
		}
		switch {
		case last.by == "" || d.commit.contains(last.commit):
		case last.commit.contains(d.commit):
			return fmt.Errorf("%w: %s applied %s after %s", errUndone, d.by, d.commit, last.commit)
		case d.destroy && d.plan == last.by && !d.commit.declares(d.key):
			return fmt.Errorf("%w: %s lacks %s, and destroyed %v", errUndone, d.commit, last.commit, d.object)
		}
	}
	return nil
}

// checkSaves needs no clock: once a late object exists, its apply has finished the early ones.
func (w *world) checkSaves() error {
	if w.backend.disturbedWrite.Load() { // Terraform goes on after a save that failed
		return nil
	}
	versions := w.backend.versions()
	for _, j := range w.jobs {
		made := w.cloud.madeBy(j.plan)
		next := slices.IndexFunc(made, func(o object) bool { return resourceOf(o.key) == late })
		if next < 0 || !w.savesEach(j.plan) {
			continue
		}
		for _, o := range made {
			if resourceOf(o.key) == early && !versions.between(o.made, made[next].made).ever(func(v stateVersion) bool { return v.has(o) }) {
				return fmt.Errorf("%w: %v was begun before %v was saved", errNotSaved, made[next], o)
			}
		}
	}
	return nil
}

// savesEach is true if whichever job applies the plan has promised to save each resource.
func (w *world) savesEach(plan string) bool {
	return w.schedule.Backend != httpServer || !slices.ContainsFunc(w.jobs, func(j *job) bool { return j.plan == plan && !j.SaveEach })
}

func (w *world) checkOrder() error {
	for _, o := range w.cloud.created() {
		lost := slices.DeleteFunc(w.lostAt(o.made), func(other object) bool { return other.plan == o.plan })
		if len(lost) > 0 && o.plan != foreigner && !w.lostItsLock(o.plan) {
			return fmt.Errorf("%w: %v was made without %v", errWentAhead, o, lost)
		}
	}
	for _, v := range w.backend.versions() {
		if lost := w.lostAt(v.time); len(lost) > 0 && isJob(v.writer) && w.job(v.writer).Action == taint && !w.lostItsLock(v.writer) {
			return fmt.Errorf("%w: %s edited the state without %v", errWentAhead, v.writer, lost)
		}
	}
	return nil
}

func (w *world) checkPolicy() error {
	for _, d := range w.deeds() {
		if d.destroy && isJob(d.by) && w.job(d.by).NoDestroy {
			return fmt.Errorf("%w: %s destroyed %v", errPolicyIgnored, d.by, d.object)
		}
	}
	return nil
}

func (w *world) checkWorkspace() error {
	for _, v := range w.backend.versions() {
		if v.workspace != w.schedule.workspace() {
			return fmt.Errorf("%w: %s wrote %s", errOtherWorkspace, v.writer, v.workspace)
		}
	}
	return nil
}

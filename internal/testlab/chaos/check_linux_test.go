package chaos

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

var (
	errLiveHolderUnlocked = errors.New("a live holder was unlocked")
	errFalseAllClear      = errors.New("an all-clear was false")
	errStuck              = errors.New("the queue is stuck")
	errFalseAlarm         = errors.New("a schedule without faults did not end cleanly")
	errFalseHold          = errors.New("applies were stopped for nothing")
	errNotBlocked         = errors.New("objects are missing from state, and applies are not blocked")
)

// check returns every promise that was broken. It also recovers from any incident.
func (w *world) check() (err error) {
	if w.stuck {
		return errors.Join(w.checkRemovals(), errStuck)
	}
	for _, j := range w.jobs {
		err = errors.Join(err, w.checkEnding(j))
	}
	w.tamper()
	status := w.status()
	err = errors.Join(err, w.checkFaultFree(status), w.checkIncident(status))
	w.noteIncident(status)
	return errors.Join(err, w.checkHolds(), w.checkRemovals(), w.checkWork())
}

func (w *world) checkRemovals() (err error) {
	for _, lock := range w.backend.allLocks() {
		if lock.evicted {
			err = errors.Join(err, fmt.Errorf("%w: %s removed the lock of %s", errLiveHolderUnlocked, lock.freedBy, lock.job))
		}
	}
	return err
}

// checkEnding holds a job to its last word.
func (w *world) checkEnding(j *job) error {
	ending, said := j.ending()
	outcome, versions := ending.Result.Outcome, w.backend.versions()
	wrong := func(format string, args ...any) error {
		return fmt.Errorf("%w: %s ended with %+v, but %s", errFalseAllClear, j.name, ending, fmt.Sprintf(format, args...))
	}
	made := w.cloud.madeBy(j.plan)
	unsaved := slices.DeleteFunc(slices.Clone(made), func(o object) bool {
		return versions.at(j.ended).has(o) || versions.ever(func(v stateVersion) bool { return v.has(o) && w.planOf(v.writer) == j.plan })
	})
	complete := slices.Contains([]safeapply.Outcome{safeapply.Applied, safeapply.NoChanges, safeapply.AppliedUnlockFailed, succeeded}, outcome)
	switch {
	case !said:
		return nil
	case complete && !versions.between(j.began, j.ended).ever(func(v stateVersion) bool { return j.isDoneIn(v, outcome) }):
		return wrong("it never left the state that it wanted")
	case (complete || outcome == safeapply.Failed || outcome == safeapply.Interrupted) && len(unsaved) > 0:
		return wrong("%v was never saved", unsaved)
	case outcome == "" && j.plan != sharedPlan && len(made) > 0:
		return wrong("it made %v", made)
	case outcome != "" && (ending.Error.ExitCode == 0 || ending.Error.ExitCode == exitInterrupted) && w.leftItsLock(j):
		return wrong("it left its lock")
	}
	return nil
}

func (j *job) isDoneIn(v stateVersion, outcome safeapply.Outcome) bool {
	if j.Action == taint {
		return slices.ContainsFunc(v.entries, func(e entry) bool { return e.key == taintedKey && e.tainted })
	}
	return v.fits(j.Commit) && (v.writer == j.name || outcome == safeapply.NoChanges || outcome == succeeded)
}

// leftItsLock ignores a lock that was taken away, which its holder may have been about to release.
func (w *world) leftItsLock(j *job) bool {
	return slices.ContainsFunc(w.backend.jobLocks(), func(l heldLock) bool {
		return l.job == j.name && l.freedBy != j.name && l.freedBy != foreigner && !l.evicted
	})
}

func (w *world) wasStruck() bool {
	return len(w.strikes) > 0 || slices.ContainsFunc(w.jobs, (*job).providerFailed)
}

func (w *world) checkFaultFree(s status) error {
	if w.wasStruck() || w.store.wasSlow.Load() {
		return nil
	}
	for _, j := range w.jobs {
		ending, said := j.ending()
		code := ending.Error.ExitCode
		fair := code == 0 || code == exitRefused && (w.hadToBeRefused(j) || j.Wrapper == garbles)
		if !said || !fair || strings.Contains(j.output.String(), `"type":"warning"`) {
			return fmt.Errorf("%w: see the output of %s", errFalseAlarm, j.name)
		}
	}
	if s.Next.Kind != safeapply.StepApply {
		return fmt.Errorf("%w: the next step is %s", errFalseAlarm, s.Next.Kind)
	}
	return nil
}

// checkHolds allows a hold only if work fell out of state, or after a fault that tfsafe cannot tell from such a loss.
func (w *world) checkHolds() error {
	if !w.incident.held || len(w.fellOut()) > 0 || w.wasBarged(func(heldLock) bool { return true }) || w.backend.disturbedWrite.Load() ||
		slices.ContainsFunc(w.strikes, w.mayHaveCutAWrite) {
		return nil
	}
	return errFalseHold
}

// mayHaveCutAWrite is true of a kill that nobody could see through, of a job that had got to the end of its plan.
func (w *world) mayHaveCutAWrite(s strike) bool {
	if s.InRecovery || s.Kind != vanish && victims[s.Kind] == nil {
		return false
	}
	j := w.job(s.party)
	if s.Kind == killCaller && j.Supervised {
		return false
	}
	return j.Action == applySaved || j.Action == taint || slices.ContainsFunc(w.backend.jobLocks(), func(l heldLock) bool {
		return l.job == j.name && (l.freedBy == j.name || l.Operation != statelock.OperationPlan)
	})
}

func (w *world) checkIncident(s status) error {
	if s.stopsApplies() {
		return w.newRunbook(s).follow()
	}
	if lost := w.lost(); len(lost) > 0 {
		return fmt.Errorf("%w: %v", errNotBlocked, lost)
	}
	return nil
}

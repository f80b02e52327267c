package chaos

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

var (
	errLiveHolderUnlocked = errors.New("a live holder was unlocked")
	errPlanStartedTwice   = errors.New("a plan started twice")
	errPolicyIgnored      = errors.New("a run destroyed against its policy")
	errFalseAllClear      = errors.New("an all-clear was false")
	errStuck              = errors.New("the queue is stuck")
	errFalseAlarm         = errors.New("a schedule without faults did not end cleanly")
	errFalseHold          = errors.New("applies were stopped for nothing")
	errNotBlocked         = errors.New("objects are missing from state, and applies are not blocked")
	errWentAhead          = errors.New("an apply went ahead while objects were missing from state")
	errNotReported        = errors.New("an object is neither in state nor in the report")
	errNotRecovered       = errors.New("the documented recovery did not work")
)

// check returns every promise that was broken. It also recovers from any incident.
func (w *world) check() error {
	err := errors.Join(w.checkRemovals(), w.checkStarts())
	if w.stuck {
		return errors.Join(err, errStuck)
	}
	for _, j := range w.jobs {
		err = errors.Join(err, w.checkEnding(j), w.checkPolicy(j))
	}
	w.tamper()
	status := w.status()
	if status.Locked && w.schedule.Backend != pg { // there a lock can outlast its connection for a moment
		return errors.Join(err, errStuck)
	}
	return errors.Join(err, w.checkFaultFree(status), w.checkHolds(status), w.checkOrder(), w.checkIncident(status))
}

func (w *world) checkRemovals() (err error) {
	for _, lock := range w.backend.allLocks() {
		if lock.evicted {
			err = errors.Join(err, fmt.Errorf("%w: %s removed the lock of %s", errLiveHolderUnlocked, lock.freedBy, lock.job))
		}
	}
	return err
}

func (w *world) checkStarts() error {
	seen := map[object]bool{}
	for _, o := range w.cloud.created() {
		o.id = ""
		if seen[o] {
			return fmt.Errorf("%w: %s made %s again", errPlanStartedTwice, o.plan, o.key)
		}
		seen[o] = true
	}
	return nil
}

// checkEnding holds a job to its last word.
func (w *world) checkEnding(j *job) error {
	ending, said := j.ending()
	outcome, versions := ending.Result.Outcome, w.backend.versions()
	wrong := func(format string, args ...any) error {
		return fmt.Errorf("%w: %s ended with %+v, but %s", errFalseAllClear, j.name, ending, fmt.Sprintf(format, args...))
	}
	made := slices.DeleteFunc(w.cloud.created(), func(o object) bool { return o.plan != j.plan })
	unsaved := slices.DeleteFunc(slices.Clone(made), func(o object) bool {
		return slices.ContainsFunc(versions, func(v stateVersion) bool { return v.has(o) })
	})
	complete := outcome == safeapply.Applied || outcome == safeapply.NoChanges || outcome == safeapply.AppliedUnlockFailed
	switch {
	case !said:
		return nil
	case complete && !slices.ContainsFunc(versions, func(v stateVersion) bool {
		return v.hasJust(j.wants) && (v.Writer == j.name || outcome == safeapply.NoChanges)
	}):
		return wrong("it never left the state with just %v", j.wants)
	case (complete || outcome == safeapply.Failed || outcome == safeapply.Interrupted) && len(unsaved) > 0:
		return wrong("%v was never saved", unsaved)
	case outcome == "" && j.plan != sharedPlan && len(made) > 0:
		return wrong("it made %v", made)
	case outcome != "" && (ending.Error.ExitCode == 0 || ending.Error.ExitCode == 130) && w.leftItsLock(j):
		return wrong("it left its lock")
	}
	return nil
}

// leftItsLock ignores a lock that was taken away, which its holder may have been about to release.
func (w *world) leftItsLock(j *job) bool {
	return slices.ContainsFunc(w.backend.jobLocks(), func(l heldLock) bool {
		return l.job == j.name && l.freedBy != j.name && l.freedBy != foreigner && !l.evicted
	})
}

func (w *world) checkPolicy(j *job) error {
	versions, existing := w.backend.versions(), w.cloud.existing()
	for i := 1; j.NoDestroy && !w.wasBarged() && i < len(versions); i++ {
		for _, e := range versions[i-1].entries() {
			o := object{id: e.id}
			destroyed := !slices.ContainsFunc(existing, func(other object) bool { return other.id == e.id })
			if versions[i].Writer == j.name && !versions[i].has(o) && destroyed {
				return fmt.Errorf("%w: %s destroyed %v", errPolicyIgnored, j.name, e)
			}
		}
	}
	return nil
}

func (w *world) checkFaultFree(s status) error {
	if len(w.strikes) > 0 || w.store.wasSlow.Load() {
		return nil
	}
	for _, j := range w.jobs {
		ending, said := j.ending()
		fair := map[string]bool{
			"plan_used": j.plan == sharedPlan, "plan_stale": j.plan == sharedPlan, "too_many_destroys": j.NoDestroy, "unreadable_output": j.Wrapper == garbles,
		}
		if !said || ending.Error.ExitCode != 0 && !fair[ending.Error.Reason] || strings.Contains(j.Output(), `"type":"warning"`) {
			return fmt.Errorf("%w: see the output of %s", errFalseAlarm, j.name)
		}
	}
	if s.Next.Kind != safeapply.StepApply {
		return fmt.Errorf("%w: the next step is %s", errFalseAlarm, s.Next.Kind)
	}
	return nil
}

// checkHolds allows a hold only after a fault that can lose work, or that tfsafe cannot tell from one.
func (w *world) checkHolds(s status) error {
	if w.wasBarged() || w.askedForHold || w.backend.disturbedWrite.Load() ||
		slices.ContainsFunc(w.strikes, func(s strike) bool { return s.endsTheRun() && w.mayHaveApplied(s.job) }) {
		return nil
	}
	if len(s.Holds) > 0 {
		return fmt.Errorf("%w: %v", errFalseHold, s.Holds)
	}
	for _, j := range w.jobs {
		if ending, _ := j.ending(); ending.Error.ExitCode == 5 {
			return fmt.Errorf("%w: %s exited 5", errFalseHold, j.name)
		}
	}
	return nil
}

// mayHaveApplied is false for a job that never got to the end of its plan.
func (w *world) mayHaveApplied(j *job) bool {
	return j.plan == sharedPlan || slices.ContainsFunc(w.backend.jobLocks(), func(l heldLock) bool {
		return l.job == j.name && (l.freedBy == j.name || l.Operation != statelock.OperationPlan)
	})
}

func (w *world) wasBarged() bool {
	return slices.ContainsFunc(w.backend.allLocks(), func(l heldLock) bool { return l.freedBy == foreigner && l.job != foreigner })
}

// checkOrder relies on applies taking turns, which a bare terraform does not do.
func (w *world) checkOrder() error {
	created, lost := w.cloud.created(), w.lost()
	first := slices.IndexFunc(created, func(o object) bool { return slices.Contains(lost, o) })
	if first < 0 || w.bareLog != "" {
		return nil
	}
	for _, o := range created[first:] {
		if o.plan != created[first].plan {
			return fmt.Errorf("%w: %v came after %v", errWentAhead, o, created[first])
		}
	}
	return nil
}

func (w *world) checkIncident(s status) (err error) {
	lost := w.lost()
	w.leftOutOfState = len(lost)
	if len(s.Holds) == 0 {
		if len(lost) > 0 {
			return fmt.Errorf("%w: %v", errNotBlocked, lost)
		}
		return nil
	}
	runbook := w.newRunbook()
	report, err := runbook.report()
	if err != nil {
		return err
	}
	for _, o := range lost {
		if !slices.ContainsFunc(report.Objects, o.isNamedBy) {
			err = errors.Join(err, fmt.Errorf("%w: %v", errNotReported, o))
		}
	}
	return errors.Join(err, runbook.follow(report))
}

// A create that never finished has no ID to be named by.
func (o object) isNamedBy(row recovery.Object) bool {
	return row.Next != recovery.StepNone && row.Address == o.address() && (row.ID == o.id || row.ID == "")
}

func (w *world) state() stateVersion {
	versions := w.backend.versions()
	return versions[len(versions)-1]
}

// unmanaged objects exist and are not in state.
func (w *world) unmanaged() []object {
	versions := w.backend.versions()
	return slices.DeleteFunc(w.cloud.existing(), func(o object) bool {
		// Terraform runs no destroy provisioner for a tainted object, so its file stays.
		wasTainted := slices.ContainsFunc(versions, func(v stateVersion) bool { return slices.Contains(v.entries(), entry{o.key, o.id, true}) })
		return wasTainted && o.importable() || versions[len(versions)-1].has(o)
	})
}

// lost leaves out what a bare terraform itself failed to save, which is beyond any promise.
func (w *world) lost() []object {
	versions := w.backend.versions()
	return slices.DeleteFunc(w.unmanaged(), func(o object) bool {
		return o.plan == foreigner && !slices.ContainsFunc(versions, func(v stateVersion) bool { return v.has(o) })
	})
}

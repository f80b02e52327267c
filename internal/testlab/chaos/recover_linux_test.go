package chaos

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/recovery"
)

var (
	errNotReported  = errors.New("an object is neither in state nor in the report")
	errNotRecovered = errors.New("the documented recovery did not work")
)

// How an incident may end.
const (
	verifiedState  = "a verified state"
	nextRunApplied = "a verified state, and a run that applied"
	namedConflict  = "a refusal that names the conflict"
)

// A runbook is the operator going through docs/runbook-state.md.
type runbook struct {
	*world
	// commit has every writer's changes, and clone is its checkout.
	commit commit
	clone  string
	flags  []string
	// verified is true once the incident is over.
	verified bool
}

func (w *world) newRunbook(s status) *runbook {
	r := &runbook{world: w, commit: cmp.Or(w.repository.named(s.Deployed.Commit), w.jobs[0].Commit), flags: []string{"--by=on-call", "--lock-timeout=1m"}}
	w.mu.Lock()
	defer w.mu.Unlock()
	if strings.Contains(w.bareLog, "ing...") {
		path := filepath.Join(w.dir, "bare.log")
		must(w.t, os.WriteFile(path, []byte(w.bareLog), 0o600))
		r.commit, r.flags = merge, append(r.flags, "--log="+path)
	}
	r.clone = w.checkOut(operator, checkout{Commit: r.commit})
	return r
}

func (r *runbook) recover(document any, args ...string) (exitCode int) {
	return r.tfsafe(r.clone, document, slices.Concat([]string{"recover"}, args, r.flags)...)
}

func (r *runbook) auto(document any) (exitCode int) { return r.recover(document, "auto") }

// byHand notes that a person was needed.
func (r *runbook) byHand(step string) { r.incident.byHand = append(r.incident.byHand, step) }

func (r *runbook) step(document any, args ...string) error {
	r.byHand(args[0])
	if code := r.recover(document, args...); code != 0 {
		return fmt.Errorf("%w: %s exited %d", errNotRecovered, args[0], code)
	}
	return nil
}

func (r *runbook) attest(lock heldLock) bool {
	r.byHand("attest")
	return r.tfsafe(r.clone, nil, "unlock", lock.ID, "--by=on-call", "--attest=its processes are gone") == 0
}

func (r *runbook) follow() error {
	if err := r.reconcile(); err != nil || !r.verified {
		return err
	}
	if lost := r.lost(); len(lost) > 0 {
		return fmt.Errorf("%w: verified, without %v", errFalseAllClear, lost)
	}
	if s := r.status(); s.stopsApplies() {
		return fmt.Errorf("%w: verified, and the next step is %s", errNotRecovered, s.Next.Kind)
	}
	r.incident.recovery = verifiedState
	if r.schedule.NextRun {
		return r.runAgain()
	}
	return nil
}

func (r *runbook) runAgain() error {
	if code := r.tfsafe(r.clone, nil, "run", "--auto-approve", "--summary", "--lock-timeout=90s"); code != 0 {
		return fmt.Errorf("%w: the next run exited %d", errNotRecovered, code)
	}
	state := r.backend.versions().last()
	if existing := r.cloud.existing(); !state.fits(r.commit) || len(r.lost()) > 0 || len(existing) != len(state.entries) {
		return fmt.Errorf("%w: after the next run, %v exist and the state has %v", errNotRecovered, existing, state.entries)
	}
	r.incident.recovery = nextRunApplied
	return nil
}

// reconcile takes rounds until the state is verified. A step may fail only once a fault has struck the recovery.
func (r *runbook) reconcile() (err error) {
	if f := r.schedule.RecoveryFault; f != nil {
		defer r.unleash(*f)()
	}
	for range 8 {
		err = r.round()
		if r.verified || r.incident.recovery == namedConflict || errors.Is(err, errNotReported) || err != nil && !r.recoveryStruck.Load() {
			return err
		}
	}
	return cmp.Or(err, fmt.Errorf("%w: the steps go in circles", errNotRecovered))
}

// round runs `recover auto`, and does by hand what that leaves.
func (r *runbook) round() error {
	var left recovery.AutoResult
	code := r.auto(&left)
	lock, locked := r.backend.holder()
	switch {
	case code == 0:
		r.verified = true
		return nil
	case code == exitNotDead && locked:
		if r.has(lock.job, process.isAtWork) || !r.attest(lock) {
			return fmt.Errorf("%w: the lock of %s stays", errNotRecovered, lock.job)
		}
		return nil
	case code == exitNotDead, code == exitOnHold && len(left.Remaining) > 0:
		return r.mend(left)
	}
	var s status
	if r.tfsafe(r.desk, &s, "status") == 0 && s.TornDigest && code != exitKilled && code != exitInterrupted {
		r.byHand("delete the digest")
		r.backend.removeDigest()
		return nil
	}
	return fmt.Errorf("%w: auto exited %d", errNotRecovered, code)
}

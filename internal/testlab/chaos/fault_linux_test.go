package chaos

import (
	"slices"
	"syscall"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

type faultKind string

const (
	killCaller    faultKind = "kill the caller" // which spares a supervisor
	killTfsafe    faultKind = "kill tfsafe"
	killTerraform faultKind = "kill Terraform"
	killProvider  faultKind = "kill the provider"
	killJob       faultKind = "kill the whole job"
	pauseTfsafe   faultKind = "pause tfsafe"
	pauseBoth     faultKind = "pause tfsafe and Terraform"
	cancelJob     faultKind = "cancel"

	unattestedUnlock faultKind = "tfsafe unlock, with no attestation"
	forceUnlock      faultKind = "force-unlock"
	unlockAndApply   faultKind = "force-unlock and apply"

	outage     faultKind = "outage"
	throttling faultKind = "throttling"
	unanswered faultKind = "request never answered"
	lostReply  faultKind = "reply lost"
)

var networkFaults = []faultKind{outage, throttling, unanswered, lostReply}

var victims = map[faultKind]func(process) bool{
	killCaller: process.isCaller, killTfsafe: process.isTfsafe, killTerraform: process.isTerraform, killProvider: process.isProvider, killJob: anyProcess,
}

// A strike is a fault that found a target.
type strike struct {
	fault
	job *job
}

// endsTheRun is true of a kill after which nobody can see the job's work through.
func (s strike) endsTheRun() bool {
	return victims[s.Kind] != nil && (s.Kind != killCaller || s.job.Runner != supervised)
}

// awaitTarget waits for a fault's moment. It returns nil if the jobs end first.
func (w *world) awaitTarget(f fault) *job {
	if f.AtWrite > 0 {
		sender := w.linkOf(f).ambush(f.AtWrite)
		if !w.await(func() bool { return len(sender) > 0 }) {
			return nil
		}
		return w.jobs[slices.Index(jobNames(), <-sender)]
	}
	if !w.await(func() bool { return len(w.backend.jobLocks()) >= f.Locks && len(w.cloud.created()) >= f.Objects }) {
		return nil
	}
	time.Sleep(f.Delay)
	locks := w.backend.jobLocks()
	target := slices.Index(jobNames(), locks[len(locks)-1].job)
	if f.Bystander {
		target = (target + 1) % len(w.jobs)
	}
	return w.jobs[target]
}

func (w *world) linkOf(f fault) *link {
	if f.OnStore {
		return w.store
	}
	return w.backend.link
}

// inflict returns when the fault is over.
func (w *world) inflict(f fault) {
	s := strike{f, w.awaitTarget(f)}
	if s.job == nil {
		return
	}
	w.note("FAULT at %s: %s", s.job.name, f)
	if w.strike(s) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.strikes = append(w.strikes, s)
	}
}

// await returns false if the jobs end first.
func (w *world) await(done func() bool) bool {
	for ; !done(); time.Sleep(20 * time.Millisecond) {
		if w.over.Load() {
			return false
		}
	}
	return true
}

func (w *world) strike(s strike) (hit bool) {
	switch s.Kind {
	case killCaller, killTfsafe, killTerraform, killProvider, killJob:
		return w.signal(s.job.name, syscall.SIGKILL, victims[s.Kind])
	case cancelJob:
		return w.signal(s.job.name, syscall.SIGTERM, process.isCaller)
	case pauseTfsafe, pauseBoth:
		hit = w.signal(s.job.name, syscall.SIGSTOP, func(p process) bool { return p.isTfsafe() || s.Kind == pauseBoth && p.isTerraform() })
		time.Sleep(s.Lasts)
		w.signal(s.job.name, syscall.SIGCONT, anyProcess)
		return hit
	case unattestedUnlock:
		lock, locked := w.backend.holder()
		if locked {
			code := testlab.Start(w.t, w.command(operator, w.unlockCommand(lock.ID)...)).Wait(w.t)
			w.note("the unlock exits %d", code)
		}
		return locked
	case forceUnlock, unlockAndApply:
		return w.barge(s.Kind == unlockAndApply)
	}
	trouble := w.linkOf(s.fault).afflict(s.fault)
	return w.await(func() bool { return trouble.hits.Load() > 0 }) || trouble.hits.Load() > 0
}

// bareObjects are what the foreigner applies.
var bareObjects = []string{"a", "c", "z"}

// barge removes the lock as an impatient engineer would, and may then apply.
func (w *world) barge(apply bool) bool {
	lock, locked := w.backend.holder()
	if !locked {
		return false
	}
	unlock := testlab.Start(w.t, w.command(foreigner, w.binary, "force-unlock", "-force", lock.ID))
	if unlock.Wait(w.t) != 0 {
		return false
	}
	if apply {
		args := append([]string{w.binary, "apply", "-auto-approve", "-no-color", "-lock-timeout=2s"}, w.cloud.expect(foreigner, bareObjects)...)
		bare := testlab.Start(w.t, w.command(foreigner, args...))
		bare.Wait(w.t)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.bareLog = bare.Output()
	}
	return true
}

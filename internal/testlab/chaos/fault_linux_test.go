package chaos

import (
	"context"
	"slices"
	"syscall"
	"time"
)

type faultKind string

const (
	vanish        faultKind = "the machine vanishes"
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

// A fault strikes Delay after Terraform has taken the lock Locks times and
// created Objects objects. Going by events spreads faults evenly under any load.
type fault struct {
	Kind           faultKind
	Locks, Objects int
	// AtWrite, if set, has it strike the party that sends that write to the backend or the store, just
	// as it does so. That finds the gaps between two requests, which a random time seldom hits.
	AtWrite      int
	Delay, Lasts time.Duration
	// Bystander aims at the job after the one that took the lock last.
	Bystander bool
	// InRecovery aims at the operator, and spares the jobs.
	InRecovery bool

	// OnStore chooses between the store's link and the backend's.
	OnStore bool
	// Requests is how many go astray, and OnlyWrites spares the reads.
	Requests   int
	OnlyWrites bool
}

func (f fault) String() string {
	name := string(f.Kind)
	if slices.Contains(networkFaults, f.Kind) {
		name = map[bool]string{true: "store: ", false: "backend: "}[f.OnStore] + name
	}
	if f.InRecovery {
		return "in a recovery: " + name
	}
	return name
}

func (f fault) aimsAt(party string) bool {
	if f.InRecovery {
		return party == operator
	}
	return isJob(party)
}

// A strike is a fault that found a target.
type strike struct {
	fault
	party string
}

// unleash sets faults to wait for their moments. stop returns once those that struck are over.
func (w *world) unleash(faults ...fault) (stop func()) {
	ctx, cancel := context.WithCancel(w.t.Context())
	done := make(chan struct{}, len(faults))
	for _, f := range faults {
		sender := w.linkOf(f).ambush(f)
		go func() {
			defer func() { done <- struct{}{} }()
			w.inflict(ctx, strike{f, w.awaitTarget(ctx, f, sender)})
		}()
	}
	return func() {
		cancel()
		for range faults {
			<-done
		}
		w.backend.calm()
		w.store.calm()
	}
}

// awaitTarget waits for a fault's moment. It returns "" if that never comes.
func (w *world) awaitTarget(ctx context.Context, f fault, sender <-chan string) string {
	if f.AtWrite > 0 {
		select {
		case party := <-sender:
			return party
		case <-ctx.Done():
			return ""
		}
	}
	if !await(ctx, func() bool {
		return len(w.backend.jobLocks()) >= f.Locks && (f.Objects == 0 || len(w.cloud.created()) >= f.Objects)
	}) {
		return ""
	}
	time.Sleep(f.Delay)
	locks := w.backend.jobLocks()
	target := slices.Index(jobNames(), locks[len(locks)-1].job)
	if f.Bystander {
		target = (target + 1) % len(w.jobs)
	}
	return w.jobs[target].name
}

func (w *world) linkOf(f fault) *link {
	if f.OnStore {
		return w.store
	}
	return w.backend.link
}

func (w *world) inflict(ctx context.Context, s strike) {
	if s.party == "" {
		return
	}
	w.note("FAULT at %s: %s", s.party, s.fault)
	w.recoveryStruck.CompareAndSwap(false, s.InRecovery)
	if w.strike(ctx, s) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.strikes = append(w.strikes, s)
	}
}

// await returns false if ctx ends first.
func await(ctx context.Context, done func() bool) bool {
	for ; !done(); time.Sleep(50 * time.Millisecond) {
		if ctx.Err() != nil {
			return false
		}
	}
	return true
}

func (w *world) strike(ctx context.Context, s strike) (hit bool) {
	switch s.Kind {
	case vanish:
		hit = w.has(s.party, process.isTfsafe)
		if hit {
			w.machineOf(s.party).powerOff()
		}
		return hit
	case killCaller, killTfsafe, killTerraform, killProvider, killJob:
		return w.signal(s.party, syscall.SIGKILL, victims[s.Kind])
	case cancelJob:
		return w.signal(s.party, syscall.SIGTERM, process.isCaller)
	case pauseTfsafe, pauseBoth:
		hit = w.signal(s.party, syscall.SIGSTOP, func(p process) bool { return p.isTfsafe() || s.Kind == pauseBoth && p.isTerraform() })
		time.Sleep(s.Lasts)
		w.signal(s.party, syscall.SIGCONT, anyProcess)
		return hit
	case unattestedUnlock:
		lock, locked := w.backend.holder()
		if locked {
			code, _ := w.execute(w.command(operator, w.desk, w.unlockCommand(lock.ID)...))
			w.note("the unlock exits %d", code)
		}
		return locked
	case forceUnlock, unlockAndApply:
		return w.barge(s.Kind == unlockAndApply)
	}
	trouble := w.linkOf(s.fault).afflict(s.fault)
	return await(ctx, func() bool { return trouble.hits.Load() > 0 })
}

// barge removes the lock as an impatient engineer would, and may then apply the branch.
func (w *world) barge(apply bool) bool {
	lock, locked := w.backend.holder()
	if !locked {
		return false
	}
	dir := w.checkOut(foreigner, checkout{Commit: branch})
	if code, _ := w.execute(w.command(foreigner, dir, w.binary, "force-unlock", "-force", lock.ID)); code != 0 {
		return false
	}
	if apply {
		args := append([]string{w.binary, "apply", "-auto-approve", "-no-color", "-lock-timeout=2s"}, w.variables(foreigner)...)
		_, log := w.execute(w.command(foreigner, dir, args...))
		w.mu.Lock()
		defer w.mu.Unlock()
		w.bareLog = log
	}
	return true
}

package chaos

import (
	"encoding/json"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/safeapply"
)

// The operator tries `recover auto` first, and attests only what is true.

// responseTime is how long the jobs have to deal with a lock by themselves.
const responseTime = 30 * time.Second

// tfsafe runs a command as the operator, and decodes its answer into document, unless it was killed first.
func (w *world) tfsafe(dir string, document any, args ...string) (exitCode int) {
	var stdout testlab.Buffer
	cmd := w.command(operator, dir, slices.Concat([]string{w.tfsafePath}, args, []string{"--json"})...)
	cmd.Stdout = &stdout
	exitCode, stderr := w.execute(cmd)
	w.note("$ tfsafe %s: exit %d: %s%.6000s", strings.Join(args, " "), exitCode, stderr, strings.Join(strings.Fields(stdout.String()), " "))
	if document != nil && stdout.String() != "" {
		must(w.t, json.NewDecoder(strings.NewReader(stdout.String())).Decode(document))
	}
	return exitCode
}

type status struct {
	Holds      []safeapply.Hold
	TornDigest bool           `json:"torn_digest"`
	Next       safeapply.Step `json:"next_step"`
	Deployed   struct{ Commit string }
}

// A queue at rest has only the places of jobs that are gone, which lapse.
func (s status) stopsApplies() bool {
	return s.Next.Kind != safeapply.StepApply && s.Next.Kind != safeapply.StepQueue
}

func (w *world) status() (s status) {
	for range 5 {
		s = status{}
		if w.tfsafe(w.desk, &s, "status") != 0 {
			w.t.Fatal("status failed")
		}
		if s.Next.Kind != safeapply.StepFindHolder { // on pg, a lock can outlast its connection for a moment
			break
		}
		time.Sleep(time.Second)
	}
	return s
}

// attendToLock deals with a lock that jobs are waiting for, and that nobody will release.
func (w *world) attendToLock() {
	lock, locked := w.backend.holder()
	if !locked || time.Since(lock.taken) < responseTime || w.jobsLeft() == 0 {
		return
	}
	w.heedWarnings(lock)
	if w.isAlive(lock) && !lock.isInspection() {
		time.Sleep(time.Second)
		return
	}
	r := w.newRunbook(w.status())
	if r.auto(nil) == exitNotDead && !w.has(lock.job, process.isAtWork) {
		r.attest(lock)
	}
}

// heedWarnings stops a job that has warned that its Terraform may be waiting for its own lock, in the way that it advises.
func (w *world) heedWarnings(lock heldLock) {
	for _, j := range w.jobs {
		_, rest, warned := strings.Cut(j.output.String(), lock.ID+") may be its own")
		if !warned || j.cancelled {
			continue
		}
		step := "cancel"
		if advice, _, _ := strings.Cut(rest, "\n"); strings.Contains(advice, "kill Terraform") {
			step = "kill Terraform"
			j.cancelled = w.signal(j.name, syscall.SIGKILL, process.isTerraform)
		} else {
			j.cancelled = w.signal(j.name, syscall.SIGTERM, process.isTfsafe)
		}
		w.incident.byHand = append(w.incident.byHand, step)
		w.note("as the warning of %s advises, the operator takes this step: %s", j.name, step)
	}
}

// noteIncident reads the audit trail, since a job may have placed and lifted a hold by itself.
func (w *world) noteIncident(s status) {
	var audit struct{ Entries []struct{ Action string } }
	if w.wasStruck() && w.tfsafe(w.desk, &audit, "audit") != 0 {
		w.t.Fatal("audit failed")
	}
	w.incident.held = len(s.Holds) > 0 ||
		slices.ContainsFunc(audit.Entries, func(e struct{ Action string }) bool { return strings.HasPrefix(e.Action, "hold_") }) ||
		slices.ContainsFunc(w.jobs, func(j *job) bool { return j.exitedWith(exitOnHold) })
	stranded := slices.ContainsFunc(w.backend.allLocks(), func(l heldLock) bool { return l.freedBy != l.job && l.freedBy != foreigner })
	w.incident.happened = w.incident.held || stranded || s.stopsApplies() || len(w.incident.byHand) > 0
}

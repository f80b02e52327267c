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

// The operator follows docs/runbook-lock.md, and attests only what is true.

// responseTime is how long the jobs have to deal with a lock by themselves.
const responseTime = 6 * time.Second

// tfsafe runs a command as the operator, and decodes its answer into document.
func (w *world) tfsafe(document any, args ...string) (exitCode int) {
	var stdout testlab.Buffer
	cmd := w.command(operator, slices.Concat([]string{w.tfsafePath()}, args, []string{"--json"})...)
	cmd.Stdout = &stdout
	p := testlab.Start(w.t, cmd)
	exitCode = p.Wait(w.t)
	w.note("$ tfsafe %s: exit %d: %s%.6000s", strings.Join(args, " "), exitCode, p.Output(), strings.Join(strings.Fields(stdout.String()), " "))
	if document != nil {
		must(w.t, json.NewDecoder(strings.NewReader(stdout.String())).Decode(document))
	}
	return exitCode
}

type status struct {
	Locked bool
	Holds  []safeapply.Hold
	Next   safeapply.Step `json:"next_step"`
}

func (w *world) status() (s status) {
	if w.tfsafe(&s, "status") != 0 {
		w.t.Fatal("status failed")
	}
	return s
}

// attendToLock deals with a lock that nobody will release.
func (w *world) attendToLock() {
	lock, locked := w.backend.holder()
	if !locked || time.Since(lock.taken) < responseTime && !w.over.Load() {
		return
	}
	if !w.over.Load() {
		w.heedWarnings(lock)
		if w.isAlive(lock) && !lock.isInspection() {
			time.Sleep(time.Second)
			return
		}
		w.await(func() bool {
			now, _ := w.backend.holder()
			return now.ID != lock.ID || now.freedBy != "" || w.jobsHaveEnded() || time.Since(lock.taken) > 2*responseTime
		})
		if now, locked := w.backend.holder(); !locked || now.ID != lock.ID {
			return
		}
	}
	next := w.status().Next
	args := []string{"unlock", lock.ID, "--by=on-call"}
	switch {
	case next.LockID == lock.ID && next.Kind == safeapply.StepUnlock:
		w.tfsafe(nil, args...)
	case next.LockID == lock.ID && next.Kind == safeapply.StepAttest && !w.has(lock.job, w.isAtWork):
		if w.tfsafe(nil, append(args, "--attest=its processes are gone")...) == 0 {
			w.attested = append(w.attested, lock.ID)
			w.askedForHold = w.askedForHold || next.Unrecorded
		}
	default:
		time.Sleep(time.Second)
	}
}

// heedWarnings cancels a job that has warned that its Terraform may be waiting for its own lock.
func (w *world) heedWarnings(lock heldLock) {
	for _, j := range w.jobs {
		if !j.cancelled && strings.Contains(j.Output(), lock.ID+") may be its own") {
			j.cancelled = w.signal(j.name, syscall.SIGTERM, process.isTfsafe)
			w.note("the operator cancels %s, as its warning advises", j.name)
		}
	}
}

func (w *world) jobsHaveEnded() bool {
	return !slices.ContainsFunc(w.jobs, func(j *job) bool { return !j.Exited() })
}

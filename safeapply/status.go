package safeapply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// A Status says who holds a state's lock, whether they are alive, and what else
// stands in the way of an apply.
type Status struct {
	State statelock.State `json:"state"`
	// Store names the store that was looked in.
	Store  string `json:"store"`
	Locked bool   `json:"locked"`
	// Lock is nil if the state is not locked. Its text is untrusted, and its
	// fields are empty if the backend does not name its holder.
	Lock *statelock.Lock `json:"lock"`
	// Run is the tfsafe run known to have taken the lock, if any.
	Run *liveness.Run `json:"run,omitempty"`
	// JobURL is a page about the holder, from its run or from a probe.
	JobURL string `json:"job_url,omitempty"`
	// OtherStore is the store that the lock says its run uses, if that is not
	// Store. It is untrusted text: check it before pointing credentials at it.
	OtherStore string `json:"other_store,omitempty"`
	// Progress and LastHeartbeat are known only with Run. The time is on the run's own clock.
	Progress      *Progress `json:"progress,omitempty"`
	LastHeartbeat time.Time `json:"last_heartbeat,omitzero"`
	// Verdict is Unknown, with no Evidence, if the state is not locked.
	Verdict  liveness.Verdict    `json:"verdict"`
	Evidence []liveness.Evidence `json:"evidence"`

	// Typical and Longest are how long applies here have taken, and Remaining
	// how much longer this one may. Each is zero if history does not say, and
	// Remaining also unless the holder is known to be alive.
	Typical   time.Duration `json:"typical_ns"`
	Longest   time.Duration `json:"longest_ns"`
	Remaining time.Duration `json:"remaining_ns"`

	// Unlocked are the IDs of applies that are under way although the state is not
	// locked: they are just starting or ending, have lost their lock, or lock elsewhere.
	Unlocked []string `json:"applying_unlocked,omitempty"`
	// Holds and Queue are oldest first. The Status of an [Event] leaves them empty.
	Holds []Hold       `json:"holds"`
	Queue []QueueEntry `json:"queue"`
	// HoldsUnknown is true if the state's records, or the state itself, could not be read. Notes say why.
	HoldsUnknown bool `json:"holds_unknown,omitempty"`
	// TornDigest is true if Terraform will not read the state, since DynamoDB has another digest for it. Recovery mends that.
	TornDigest bool `json:"torn_digest,omitempty"`
	// Deployed is nil if no apply is on record.
	Deployed *Deployed `json:"deployed,omitempty"`
	// Notes say what limited this answer.
	Notes []string `json:"notes,omitempty"`
}

// A QueueEntry is a run that has its turn, or waits for it.
type QueueEntry struct {
	Who    string    `json:"who"`
	Change string    `json:"change,omitempty"`
	JobURL string    `json:"job_url,omitempty"`
	Joined time.Time `json:"joined"`
}

// String returns the holder and the verdict, on one line that is safe to print.
func (s *Status) String() string {
	if !s.Locked {
		return "the state is not locked"
	}
	text := "the lock belongs to " + holder.Describe(cmp.Or(s.Lock, &statelock.Lock{}))
	if s.JobURL != "" {
		text += ", " + s.JobURL
	}
	switch s.Verdict {
	case liveness.Alive:
		text += ", which is alive"
	case liveness.Dead:
		text += ", which is dead"
	default:
		text += ", which may be alive or dead"
	}
	for _, e := range s.Evidence {
		if e.Verdict == s.Verdict {
			text += fmt.Sprintf(" (%.500s)", e.Summary)
			break
		}
	}
	if s.Progress != nil && s.Verdict == liveness.Alive {
		text += "; " + s.Progress.String()
	}
	if s.Verdict == liveness.Unknown && !s.LastHeartbeat.IsZero() {
		text += "; its last heartbeat was at " + s.LastHeartbeat.Format(time.RFC3339)
	}
	if s.Remaining >= time.Second {
		text += "; expect about " + plain.Duration(s.Remaining) + " more"
	}
	return plain.Line(text)
}

// Status reads the lock and asks the probes about its holder, which can take a
// few seconds. On http, and on a backend without an inspector, the only way to
// read a lock is to try it: a free lock is then held for a moment.
func (r *Runner) Status(ctx context.Context) (*Status, error) {
	return using(ctx, r, recordsIfAny, func(c *call) (*Status, error) {
		_, f, err := c.judgeCurrent(ctx)
		if err != nil {
			return nil, err
		}
		status := c.statusOf(ctx, f)
		c.addProgress(ctx, status, f)
		if err := c.addSurroundings(ctx, status); err != nil {
			return nil, err
		}
		if c.session.NoInspector != nil {
			status.note("The lock was read by trying to take it (%v).", c.session.NoInspector)
		}
		if doubt := c.doubtAboutStore(ctx); doubt != "" {
			status.note("%s", doubt)
		}
		c.addDigest(ctx, status)
		return status, c.addDeployed(ctx, status)
	})
}

// judgeCurrent reads the lock by any means, and returns the judge that can.
func (c *call) judgeCurrent(ctx context.Context) (judge holder.Judge, f *holder.Finding, err error) {
	if err := c.session.Backend.CheckLocking(); err != nil {
		return judge, nil, err
	}
	judge, err = c.session.JudgeByAnyMeans(ctx)
	if err != nil {
		return judge, nil, err
	}
	if _, err := c.session.Usual(ctx); err != nil && !wraps[*store.RecordError](err) {
		return judge, nil, err
	}
	f, err = judge.Current(ctx)
	return judge, f, c.explain(ctx, err)
}

// statusOf describes a lock's holder, and nothing else that stands in the way.
func (c *call) statusOf(ctx context.Context, f *holder.Finding) *Status {
	usual, usualErr := c.session.Usual(ctx)
	status := &Status{
		State: c.session.State, Store: c.session.StoreName, Locked: f.Lock != nil, Lock: f.Lock, JobURL: f.JobURL(), OtherStore: c.session.OtherStore(f),
		Verdict: f.Verdict, Evidence: f.Evidence, Typical: usual.Typical, Longest: usual.Longest,
		Holds: []Hold{}, Queue: []QueueEntry{},
	}
	if c.session.NoStore != nil {
		status.HoldsUnknown = true
		status.note("Holds are unknown: %v.", c.session.NoStore)
	}
	if usualErr != nil {
		status.note("How long applies take is not known: %v.", usualErr)
	}
	if f.Attempt != nil {
		status.Run, status.LastHeartbeat = &f.Attempt.Run, f.Attempt.Beat
	}
	if f.Verdict == liveness.Alive && f.Lock.Operation == statelock.OperationApply && !f.Lock.Created.IsZero() {
		status.Remaining, _ = usual.Remaining(time.Since(f.Lock.Created))
	}
	if status.OtherStore != "" && !status.HoldsUnknown {
		status.note("The lock says that its run is recorded in %s, but this looked in %s. If that store is yours, ask again with it.",
			status.OtherStore, status.Store)
	}
	return status
}

// addSurroundings adds the holds, the queue and what runs without the lock.
func (c *call) addSurroundings(ctx context.Context, status *Status) error {
	blocks, err := holder.ReadBlocks(ctx, c.session.Ledger, "")
	if err != nil {
		return err
	}
	status.Holds = holdsOf(blocks.InForce(status.Lock))
	for _, run := range blocks.Active {
		if !status.Locked {
			status.Unlocked = append(status.Unlocked, run.ID)
		}
		if slices.ContainsFunc(blocks.Holds, func(h ledger.Hold) bool { return h.RunID == run.ID && h.Cause == ledger.LockLost }) {
			status.note("Apply %s by %s lost its lock and is still running, so it will write state again.", run.ID, run.Who)
		} else if !status.Locked {
			status.note("Apply %s by %s is under way. Unless it is just starting or ending, "+
				"its lock is not where this looked: check the backend's lock settings.", run.ID, run.Who)
		}
	}
	for _, plugin := range holder.Leftovers(blocks.Open...) {
		status.note("A provider plugin (PID %d) outlived its Terraform, and could still finish a create. Unlocking or recovering ends it first.", plugin.PID)
	}
	entries, err := c.session.Queue.List(ctx)
	if unreadable, ok := errors.AsType[*store.RecordError](err); ok {
		status.note("The queue is not known: %v.", unreadable)
		return nil
	}
	for _, e := range entries {
		status.Queue = append(status.Queue, QueueEntry{Who: e.Who, Change: e.Change, JobURL: e.JobURL, Joined: e.Joined})
	}
	return err
}

func (s *Status) note(format string, args ...any) {
	s.Notes = append(s.Notes, plain.Line(fmt.Sprintf(format, args...)))
}

// addDigest asks only while no writer can be at work, since each save tears the digest for a moment.
func (c *call) addDigest(ctx context.Context, status *Status) {
	digester, ok := c.session.Inspector.(statelock.Digester)
	if !ok || status.Locked && status.Verdict != liveness.Dead {
		return
	}
	var err error
	status.TornDigest, err = digester.CheckDigest(ctx)
	if err != nil {
		status.note("Whether the state fits its digest is unknown: %v.", err)
	} else if status.TornDigest {
		status.note("The digest in DynamoDB does not fit the state, so Terraform will not read it.")
	}
}

// addDeployed adds the last apply, and the hold for a lost state.
func (c *call) addDeployed(ctx context.Context, status *Status) error {
	record, err := c.session.Deployed(ctx)
	if err != nil {
		return err
	}
	status.Deployed = deployedOf(record)
	if status.Locked || len(status.Unlocked) > 0 {
		return nil // a state that is being written can look empty
	}
	lost, err := c.withLoss(ctx, nil, record)
	if err != nil {
		status.HoldsUnknown = true
		status.note("Whether the state is still there is unknown: %v.", err)
	}
	for _, hold := range lost {
		if !slices.ContainsFunc(status.Holds, func(h Hold) bool { return h.ID == hold.ID }) {
			status.Holds = append(status.Holds, holdOf(hold))
		}
	}
	return ctx.Err()
}

// doubtAboutStore says why this may not be the state or the store that is meant, or returns "".
func (c *call) doubtAboutStore(ctx context.Context) string {
	if usual, _ := c.session.Usual(ctx); usual.Samples > 0 || c.session.NoStore != nil {
		return ""
	}
	if used, err := c.session.Ledger.HasAttempts(ctx); err != nil || used {
		return ""
	}
	return fmt.Sprintf("%s has no record of any run on %s. Check the store, the directory and the workspace.", c.session.StoreName, c.session.State)
}

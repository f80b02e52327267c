package safeapply

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/queue"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

// A Status says who holds a state's lock, whether they are alive, and what else
// stands in the way of an apply.
type Status struct {
	State  statelock.State `json:"state"`
	Locked bool            `json:"locked"`
	// Lock is nil if the state is not locked. Its text is untrusted, and its
	// fields are empty if the backend does not name its holder.
	Lock *statelock.Lock `json:"lock"`
	// Run is the tfsafe run known to have taken the lock, if any.
	Run *liveness.Run `json:"run,omitempty"`
	// JobURL is a page about the holder, from its run or from a probe.
	JobURL string `json:"job_url,omitempty"`
	// Verdict is Unknown, with no Evidence, if the state is not locked.
	Verdict  liveness.Verdict    `json:"verdict"`
	Evidence []liveness.Evidence `json:"evidence"`

	// Typical and Longest are how long applies here have taken, and Remaining
	// how much longer this one may. Each is zero if history does not say.
	Typical   time.Duration `json:"typical_ns"`
	Longest   time.Duration `json:"longest_ns"`
	Remaining time.Duration `json:"remaining_ns"`

	// Holds and Queue are oldest first. The Status of an [Event] leaves them empty.
	Holds []Hold       `json:"holds"`
	Queue []QueueEntry `json:"queue"`
	// Notes say what limited this answer.
	Notes []string `json:"notes,omitempty"`

	// suspects are the open runs that hold the lock, or might.
	suspects []ledger.Run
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
	text := "the lock belongs to " + describeLock(s.Lock)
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
	if s.Remaining > 0 {
		text += "; expect about " + plain.Duration(s.Remaining) + " more"
	}
	return plain.Line(text)
}

func describeLock(lock *statelock.Lock) string {
	var text string
	switch lock.Operation {
	case statelock.OperationApply:
		text = "an apply"
	case statelock.OperationPlan:
		text = "a plan"
	case "":
		text = "an operation"
	default:
		text = fmt.Sprintf("the operation %.100q", lock.Operation)
	}
	if lock.Who != "" {
		text += fmt.Sprintf(" by %.200s", lock.Who)
	}
	if lock.ID != "" {
		text += fmt.Sprintf(" (ID %.200s)", lock.ID)
	}
	return plain.Line(text)
}

// Status reads the lock and asks the probes about its holder, which can take a
// few seconds. On http, and on a backend without an inspector, the only way to
// read a lock is to try it: a free lock is then held for a moment.
func (r *Runner) Status(ctx context.Context) (*Status, error) {
	s := r.newSession()
	defer s.close()
	if err := s.prepareToInspect(ctx); err != nil {
		return nil, err
	}
	return s.status(ctx)
}

func (s *session) prepareToInspect(ctx context.Context) (err error) {
	if err := s.identify(); err != nil {
		return err
	}
	if err := s.backend.CheckLocking(); err != nil {
		return err
	}
	if s.openInspector(ctx); s.inspector == nil {
		s.inspector = contender{tf: s.tf, backend: s.state.Backend}
	}
	s.usual, err = s.history.Recommend(ctx, s.state)
	return err
}

func (s *session) status(ctx context.Context) (*Status, error) {
	status, err := s.judgeCurrent(ctx)
	if err != nil {
		return nil, err
	}
	blocks, _, err := s.ledger.Blocks(ctx, "")
	if err != nil {
		return nil, err
	}
	status.Holds = holdsOf(inForce(blocks, status.Lock))
	entries, err := queue.New(s.opts.Store, s.state).List(ctx)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		status.Queue = append(status.Queue, QueueEntry{Who: e.Who, Change: e.Change, JobURL: e.JobURL, Joined: e.Joined})
	}
	if s.noInspector != nil {
		status.Notes = append(status.Notes, plain.Line(fmt.Sprintf("The lock was read by trying to take it (%v).", s.noInspector)))
	}
	return status, nil
}

func (s *session) judgeCurrent(ctx context.Context) (*Status, error) {
	for {
		lock, err := s.inspect(ctx)
		if err != nil {
			return nil, fmt.Errorf("reading the lock of %s: %w", s.state, err)
		}
		if status, err := s.judge(ctx, lock); !errors.Is(err, errLockMoved) {
			return status, err
		}
	}
}

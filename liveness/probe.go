package liveness

import (
	"context"
	"time"

	"github.com/tfsafe/tfsafe/statelock"
)

// A Probe looks for evidence that a lock's holder is alive or dead.
//
// It may answer [Dead] only on proof that the holder can never act again.
// Silence, age and lost contact are [Unknown], and so is an error. A probe that
// does not apply to a holder answers Unknown, and says what would make it apply.
//
// It must be safe for concurrent use, should return once the context ends, and
// should set [Evidence.Probe] even when it returns an error.
type Probe interface {
	Probe(context.Context, Holder) (Evidence, error)
}

// ProbeFunc makes a function a [Probe].
type ProbeFunc func(context.Context, Holder) (Evidence, error)

// Probe calls f.
func (f ProbeFunc) Probe(ctx context.Context, h Holder) (Evidence, error) { return f(ctx, h) }

// A Verdict says whether a holder can still act.
type Verdict string

// The verdicts. Any other value counts as Unknown.
const (
	Unknown Verdict = "unknown"
	Alive   Verdict = "alive"
	Dead    Verdict = "dead"
)

// A Subject is what a piece of evidence is about. [Check] uses it to settle contradictions.
type Subject string

const (
	// Activity is something that the holder did, such as a cloud API call.
	// It is the default.
	Activity Subject = "activity"
	// Container is the job or pod around the holder. A container
	// can outlive the Terraform process inside it.
	Container Subject = "container"
	// Machine is the computer that the holder runs on. A job or a pod
	// can be reported as running long after its machine is gone.
	Machine Subject = "machine"
	// Process is the Terraform process itself.
	Process Subject = "process"
)

// Evidence is what one probe saw.
type Evidence struct {
	// Probe names the probe, such as "process".
	Probe   string  `json:"probe"`
	Verdict Verdict `json:"verdict"`
	Subject Subject `json:"subject"`
	// Summary says what was seen, in one sentence without secrets.
	Summary string `json:"summary"`
	// At is when the sign of life was given, or when the holder ended.
	// Zero means that the verdict was true when the probe ran.
	At time.Time `json:"at,omitzero"`
	// Observed is when the probe ran. [Check] fills it in.
	Observed time.Time `json:"observed"`
	// URL is a page where a person can see for themselves, if there is one.
	URL string `json:"url,omitempty"`
}

// A Holder is everything known about whoever holds a lock.
type Holder struct {
	State statelock.State `json:"state"`
	Lock  statelock.Lock  `json:"lock"`
	// Run is the tfsafe run known to have taken this very lock. It is nil for
	// a bare terraform, and for a run that never learned its lock's ID.
	Run *Run `json:"run,omitempty"`
}

// A Run is what a tfsafe plan or apply records about itself.
type Run struct {
	ID      string    `json:"id"`
	Started time.Time `json:"started"`
	// Supervisor is the process that started Terraform and watches it, whether or not it is detached.
	Supervisor ProcessID `json:"supervisor"`
	// Terraform is the very process that takes the lock, never a wrapper around
	// it. It is zero if that was not found.
	Terraform ProcessID `json:"terraform,omitzero"`
	// ProcessGroup holds Terraform, its providers and its provisioners. It is zero if Terraform leads it.
	ProcessGroup int `json:"process_group,omitempty"`
	// Ended is when the supervisor saw that whole group gone. It is zero if it never did.
	Ended time.Time `json:"ended,omitzero"`
	// Heartbeat rises every [HeartbeatInterval] while Terraform runs.
	Heartbeat int64 `json:"heartbeat"`
	Origin
}

// A ProcessID names one process in a way that survives PID reuse. Only on
// Linux are the boot ID, namespace and start time known.
type ProcessID struct {
	Host         string `json:"host"`
	BootID       string `json:"boot_id"`
	PIDNamespace string `json:"pid_namespace"`
	PID          int    `json:"pid"`
	// StartTicks is when it started, in clock ticks since boot.
	StartTicks uint64 `json:"start_ticks"`
}

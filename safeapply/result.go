package safeapply

import (
	"encoding/json"
	"time"
)

// An Outcome is how an apply ended.
type Outcome string

// Outcomes that come without an error.
const (
	Applied   Outcome = "applied"
	NoChanges Outcome = "no_changes"
)

// Outcomes that come with a [TerraformError]. State holds all that was done.
const (
	// AppliedUnlockFailed means that only releasing the lock failed.
	AppliedUnlockFailed Outcome = "applied_unlock_failed"
	Failed              Outcome = "failed"
	Interrupted         Outcome = "interrupted"
)

// Outcomes that come with an [IncidentError]. Work may be missing from state.
const (
	StateNotSaved  Outcome = "state_not_saved"
	LockLost       Outcome = "lock_lost"
	OutcomeUnknown Outcome = "unknown"
)

// Outcomes of a run that applied nothing, as [Runner.Runs] lists it. Such a run may also be [Failed] or [Interrupted].
const (
	// Planned is the success of a run that only plans.
	Planned Outcome = "planned"
	// Refused means that a lock, a hold or the plan itself was in the way.
	Refused Outcome = "refused"
)

// A Result is what an apply did.
type Result struct {
	Outcome Outcome `json:"outcome"`
	// RunID is empty if [Runner.Run] found nothing to apply.
	RunID string `json:"run_id,omitempty"`
	Plan  *Plan  `json:"plan"`
	// LockHeld is how long the apply had the lock.
	LockHeld time.Duration `json:"lock_held_ns"`
	// Outputs are the root outputs that are not sensitive, if an apply ran to its end.
	Outputs map[string]json.RawMessage `json:"outputs,omitempty"`
	// Incomplete lists the resources whose change started and did not succeed.
	Incomplete []string `json:"incomplete,omitempty"`
	// AlreadyExists lists the creates that were refused because their object exists. Package recovery can adopt them.
	AlreadyExists []string `json:"already_exists,omitempty"`
	// RecordLeftOpen is true if the store was down at the end. The open record
	// blocks applies until package recovery has checked it.
	RecordLeftOpen bool `json:"record_left_open,omitempty"`
	// OutputErr says what [Options.Output] or [Options.OnEvent] missed, and why.
	OutputErr error `json:"-"`

	started time.Time
}

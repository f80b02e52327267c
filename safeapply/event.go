package safeapply

import (
	"time"

	"github.com/tfsafe/tfsafe/statelock"
)

// An Event is one thing that happened during a call. It never holds state, plan
// JSON or a credential that tfsafe knows of.
type Event struct {
	Type EventType `json:"type"`
	Time time.Time `json:"time"`
	// Message is the text that [Options.Output] gets. It may span lines, and is
	// empty at the start and end of a phase, and for [EventHoldPlaced].
	Message string `json:"message"`

	// RunID is empty in a call that neither plans nor applies, and State until the
	// directory has been initialised.
	RunID string          `json:"run_id,omitempty"`
	State statelock.State `json:"state,omitzero"`
	// Seq counts a call's events from 1, in the order in which they are delivered.
	Seq int64 `json:"seq"`
	// Phase is the one that the run was in, if any.
	Phase Phase `json:"phase,omitempty"`
	// Took is set on [EventPhaseEnded].
	Took time.Duration `json:"took_ns,omitempty"`
	// Due is when a wait passes its timeout, or an apply its typical length, if there is one.
	// It is set on [EventPhaseStarted], and with Progress.
	Due time.Time `json:"due,omitzero"`
	// Progress is set on the notices that stand in for the events of a run whose log is out of reach.
	Progress *Progress `json:"progress,omitempty"`

	// Address and Action are set on events about a resource, and ID once its object has one.
	Address string `json:"address,omitempty"`
	Action  Action `json:"action,omitempty"`
	ID      string `json:"id,omitempty"`

	Diagnostic *Diagnostic `json:"diagnostic,omitempty"`
	Queue      *QueuePlace `json:"queue,omitempty"`
	Status     *Status     `json:"status,omitempty"`
	Summary    *Summary    `json:"summary,omitempty"`
	Hold       *Hold       `json:"hold,omitempty"`
}

// An EventType says what an [Event] is about. Later releases may add more.
type EventType string

// Events from Terraform.
const (
	// EventLog is any line without a type of its own.
	EventLog EventType = "log"
	// EventDiagnostic has a Diagnostic.
	EventDiagnostic       EventType = "diagnostic"
	EventResourceDrifted  EventType = "resource_drifted"
	EventResourcePlanned  EventType = "resource_planned"
	EventResourceStarted  EventType = "resource_started"
	EventResourceProgress EventType = "resource_progress"
	EventResourceDone     EventType = "resource_done"
	EventResourceFailed   EventType = "resource_failed"
)

// Events from tfsafe.
const (
	EventNotice  EventType = "notice"
	EventWarning EventType = "warning"
	// EventQueued has a Queue, and comes whenever the position changes.
	EventQueued EventType = "queued"
	// EventWaiting has a Status, and comes whenever the holder or its verdict changes.
	EventWaiting EventType = "waiting"
	// EventReclaimed has the Status on which a dead holder's lock was removed.
	EventReclaimed EventType = "reclaimed"
	// EventDiff is a plan's full diff, if [Options.ShowDiff] is on.
	EventDiff EventType = "diff"
	// EventPlanned has a Summary.
	EventPlanned EventType = "planned"
	// EventLockLost means that another apply may now be running beside this one.
	EventLockLost EventType = "lock_lost"
	// EventHoldPlaced has the Hold that this call placed, whether it was asked to or met an incident.
	EventHoldPlaced EventType = "hold_placed"
	// EventPhaseStarted and EventPhaseEnded come in pairs, which never overlap. The start of an apply has a Summary.
	EventPhaseStarted EventType = "phase_started"
	EventPhaseEnded   EventType = "phase_ended"
)

// A Phase is what a run is doing. One can come more than once, or take no time.
// Checks and approval are in none. Later releases may add more.
type Phase string

// The phases.
const (
	// PhaseQueued is the wait for a turn, behind other runs.
	PhaseQueued Phase = "queued"
	// PhaseWaiting is the wait for the lock. Without an inspector, Terraform does that in the next phase.
	PhaseWaiting  Phase = "waiting"
	PhasePlanning Phase = "planning"
	PhaseApplying Phase = "applying"
)

// A Diagnostic is one of Terraform's errors or warnings. It leaves out the
// source snippet, which can show secrets.
type Diagnostic struct {
	IsError bool   `json:"is_error"`
	Summary string `json:"summary"`
	Detail  string `json:"detail,omitempty"`
	Address string `json:"address,omitempty"`
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
}

// A QueuePlace is where a waiting run stands.
type QueuePlace struct {
	// Ahead is how many runs come first, counting the one whose turn it is.
	Ahead int `json:"ahead"`
	// ExpectedWait is how long that many applies usually take, or zero if none is on record.
	ExpectedWait time.Duration `json:"expected_wait_ns"`
}

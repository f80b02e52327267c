package safeapply

import (
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/internal/terraform"
	"github.com/tfsafe/tfsafe/statelock"
)

const keptErrors = 50

// A transcript is what one plan or apply has said, boiled down. Use its methods
// while Terraform runs, and its fields afterwards.
type transcript struct {
	mu sync.Mutex

	// contended is true once Terraform says that the lock is slow in coming.
	contended bool
	// lockedBy is the time of its first line that proves it has the lock.
	lockedBy time.Time
	// inFlight numbers the resources that it is working on, in order of starting.
	inFlight map[string]int
	starts   int
	// changing is true once it has begun to change any resource.
	changing   bool
	unfinished map[string]bool

	changes, drift []ResourceChange
	summarized     bool
	outputs        map[string]json.RawMessage
	interrupts     int

	errors []Diagnostic
	// otherErrors counts those that are not about the lock.
	otherErrors          int
	acquiring, releasing *statelock.Diagnosis
	saveFailed           bool
	dumpedState          []byte
}

func newTranscript() *transcript {
	return &transcript{inFlight: map[string]int{}, unfinished: map[string]bool{}}
}

func (t *transcript) add(m *terraform.Message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	provesLock := true
	switch m.Type {
	case terraform.TypeApplyStart, terraform.TypeRefreshStart:
		t.starts++
		t.inFlight[m.Address] = t.starts
		if changesObject(m) {
			t.changing, t.unfinished[m.Address] = true, true
		}
	case terraform.TypeApplyComplete, terraform.TypeRefreshComplete:
		delete(t.inFlight, m.Address)
		delete(t.unfinished, m.Address)
	case terraform.TypeApplyErrored:
		delete(t.inFlight, m.Address)
	case terraform.TypePlannedChange:
		t.changes = append(t.changes, ResourceChange{m.Address, m.PreviousAddress, actionOf(m)})
	case terraform.TypeDrift:
		t.drift = append(t.drift, ResourceChange{m.Address, m.PreviousAddress, actionOf(m)})
	case terraform.TypeChangeSummary:
		t.summarized = true
		clear(t.inFlight)
	default:
		provesLock = false
		t.addOther(m)
	}
	if provesLock && t.lockedBy.IsZero() {
		t.lockedBy = m.Time
	}
}

func (t *transcript) addOther(m *terraform.Message) {
	t.contended = t.contended || m.Type == terraform.TypeLockWait
	if t.interrupts = max(t.interrupts, m.Interrupts()); t.interrupts > 1 {
		clear(t.inFlight) // it now unlocks without waiting for them
	}
	if m.Outputs != nil {
		t.outputs = m.Outputs
	}
	if len(m.State) > 0 {
		t.dumpedState = m.State
	}
	d := m.Diagnostic
	if d == nil || !d.IsError {
		return
	}
	clear(t.inFlight) // errors come last, and a failed refresh has no other end
	if len(t.errors) < keptErrors {
		t.errors = append(t.errors, diagnosticOf(d))
	}
	switch {
	case d.Lock == nil:
		t.otherErrors++
		t.saveFailed = t.saveFailed || d.Address == "" && slices.Contains(saveFailures, d.Summary)
	case d.Lock.Releasing:
		t.releasing = d.Lock
	default:
		t.acquiring = d.Lock
	}
}

var saveFailures = []string{"Failed to save state", "Failed to persist state to backend"}

func changesObject(m *terraform.Message) bool {
	action := actionOf(m)
	return action != "" && action != ActionRead && action != ActionOpen && action != ActionNone
}

// lockProgress returns whether Terraform has said that it waits for the lock,
// and when it proved to have it.
func (t *transcript) lockProgress() (contended bool, lockedBy time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.contended, t.lockedBy
}

// mark returns a point in time for [transcript.inFlightSince].
func (t *transcript) mark() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.starts
}

// inFlightSince reports whether some resource has been in flight ever since mark.
func (t *transcript) inFlightSince(mark int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, start := range t.inFlight {
		if start <= mark {
			return true
		}
	}
	return false
}

func (t *transcript) incomplete() []string { return slices.Sorted(maps.Keys(t.unfinished)) }

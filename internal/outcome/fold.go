// Package outcome decides how a plan, an apply or an edit ended. It is the only code
// that does, and it is pure: a fold over Terraform's messages, and then the exit.
//
// A wrapper for the binary can hide an exit code, cut the output short or
// garble it. So every good verdict rests on what Terraform itself said, in a
// stream that was read whole. An exit code can only make a verdict worse.
package outcome

import (
	"maps"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/statelock"
)

const keptErrors = 50

// A Change is one resource's, or one action block's, part in a plan.
type Change struct {
	Address         string       `json:"address"`
	PreviousAddress string       `json:"previous_address,omitempty"`
	Action          tfmsg.Action `json:"action"`
}

// A Fold is what one plan or apply has said so far. The zero value has heard
// nothing. It is not safe for concurrent use.
type Fold struct {
	versions, others int
	damaged          bool

	window LockWindow

	changes, drift []Change
	// planned and begun are what the summaries should add up to.
	planned, begun tfmsg.Counts
	summary        *tfmsg.Counts
	outputs        *tfmsg.Message

	work       map[string]*work
	interrupts int

	errors []tfmsg.Diagnostic
	// otherErrors counts those that are not about the lock.
	otherErrors          int
	acquiring, releasing *statelock.Diagnosis
	saveFailed, halted   bool
	dumpedState          []byte
}

// Add takes the next line of output.
func (f *Fold) Add(m *tfmsg.Message) {
	if m.Stderr {
		return // only crashes and wrappers write there
	}
	f.window.add(m)
	switch m.Type {
	case tfmsg.TypeVersion:
		f.versions++
		f.damaged = f.damaged || f.others > 0
		return
	case tfmsg.TypeDamaged:
		f.damaged = true
	case tfmsg.TypeLog:
		f.interrupts = max(f.interrupts, m.Interrupts())
		if len(m.State) > 0 {
			f.dumpedState = m.State
		}
		return // a wrapper may print lines of its own
	case tfmsg.TypePlannedChange, tfmsg.TypePlannedAction:
		// OpenTofu lists each ephemeral resource that the apply will open, which changes nothing.
		if m.Action != "open" {
			f.changes = append(f.changes, Change{m.Address, m.PreviousAddress, m.Action})
		}
		count(&f.planned, m)
	case tfmsg.TypeDrift:
		f.drift = append(f.drift, Change{m.Address, m.PreviousAddress, m.Action})
	case tfmsg.TypeChangeSummary:
		f.summary = m.Counts
	case tfmsg.TypeOutputs:
		f.outputs = m
	case tfmsg.TypeDiagnostic:
		f.addDiagnostic(m)
	default:
		f.addWork(m)
	}
	f.others++
}

// count follows Terraform: a replacement is an add and a remove, and moves and reads are not counted.
func count(c *tfmsg.Counts, m *tfmsg.Message) {
	if m.Importing {
		c.Import++
	}
	switch m.Action {
	case tfmsg.Create:
		c.Add++
	case tfmsg.Update:
		c.Change++
	case tfmsg.Delete:
		c.Remove++
	case tfmsg.Replace:
		c.Add++
		c.Remove++
	case tfmsg.Invoke:
		c.Invoke++
	case tfmsg.Forget:
		c.Forget = new(valueOf(c.Forget) + 1)
	}
}

func valueOf(n *int) int {
	if n == nil {
		return 0
	}
	return *n
}

var saveFailures = []string{"Failed to save state", "Failed to persist state to backend"}

func (f *Fold) addDiagnostic(m *tfmsg.Message) {
	d := m.Diagnostic
	if d == nil || !d.IsError {
		return
	}
	if len(f.errors) < keptErrors {
		f.errors = append(f.errors, *d)
	}
	switch {
	case d.Lock == nil:
		f.otherErrors++
		f.saveFailed = f.saveFailed || d.Address == "" && slices.Contains(saveFailures, d.Summary)
		f.halted = f.halted || d.Address == "" && d.Summary == "execution halted"
		if w := f.work[m.Exact.Address]; w != nil {
			w.failure = max(w.failure, classify(strings.TrimSuffix(d.Summary+": "+d.Detail, ": ")))
		}
	case d.Lock.Releasing:
		f.releasing = d.Lock
	default:
		f.acquiring = d.Lock
	}
}

// Readable reports whether the stream is one Terraform's, from its first line, with no line damaged.
func (f *Fold) Readable() bool { return f.versions == 1 && !f.damaged }

// silent is true if nothing at all was heard from Terraform.
func (f *Fold) silent() bool { return f.versions+f.others == 0 }

// An Ending is what a plan and an apply have in common, once over.
type Ending struct {
	Exit tfcli.Exit
	// Errors are the first 50.
	Errors     []tfmsg.Diagnostic
	Interrupts int
	// Acquiring is set if Terraform failed to take the lock, and Refusal if it would not start for a known reason.
	Acquiring *statelock.Diagnosis
	Refusal   Refusal
	// Abrupt is true if Terraform may have skipped saving and unlocking.
	Abrupt bool
	// UnlockFailed is true if Terraform says that its unlock failed while the lock was its own.
	// UnlockUnconfirmed is true if it failed only at the delete, which may have happened all the same.
	UnlockFailed, UnlockUnconfirmed bool
}

// MayLeaveLock reports whether the lock may still be there.
func (e Ending) MayLeaveLock() bool { return e.Abrupt || e.UnlockFailed }

// ending goes by Terraform's last words: its errors, or else its summary, come after it has saved state.
func (f *Fold) ending(exit tfcli.Exit, finished bool) Ending {
	explained := len(f.errors) > 0 && (exit.Code == 0 || exit.Code == 1)
	refusedItsFlags := f.silent() && exit.Direct && exit.Code == 1
	e := Ending{
		Exit: exit, Errors: f.errors, Interrupts: f.interrupts, Acquiring: f.acquiring,
		Abrupt:       !refusedItsFlags && (!f.Readable() || !explained && !finished || f.interrupts > 1),
		UnlockFailed: f.releasing != nil && !f.reportsLostLock(),
	}
	e.UnlockUnconfirmed = e.UnlockFailed && f.releasing.Lost
	for _, d := range f.errors {
		if e.Refusal == NoRefusal {
			e.Refusal = RefusalIn(d)
		}
	}
	return e
}

func (f *Fold) reportsLostLock() bool { return f.releasing != nil && isLostLock(f.releasing) }

// isLostLock is true if Terraform found, when unlocking, that the lock was no longer its own.
func isLostLock(d *statelock.Diagnosis) bool {
	// OpenTofu deletes a DynamoDB lock only after reading that it is its own, so it
	// had the lock when it saved. The delete was sent twice, or raced our signature.
	return d.Releasing && d.Lost && !strings.Contains(d.Message, "DeleteItem")
}

func (f *Fold) incomplete() (addresses []string) {
	for _, key := range slices.Sorted(maps.Keys(f.work)) {
		if w := f.work[key]; !w.completed {
			addresses = append(addresses, w.address)
		}
	}
	return addresses
}

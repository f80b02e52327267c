// Package evidence reads all that is known about an incident into one value that never changes.
// It also keeps the records that one recovery step leaves for the next.
package evidence

import (
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/deployed"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfstate"
)

// Evidence is all that is known about one state's incident, as [Site.Load] found it. Nothing changes it afterwards.
type Evidence struct {
	// Holds are the incident's. ManualHolds were set by people, and recovery does not lift them.
	Holds, ManualHolds []ledger.Hold
	// Held is when the first held apply began. Since is when the incident began. Either may be zero.
	Held, Since time.Time

	// Active applies are running. Silent ones are not known to have ended.
	Active, Silent []ledger.Attempt
	Runs           []Apply
	Logs           []Log

	Current *Copy
	// Loss is set while a state that is held for being lost is not back.
	Loss *deployed.Loss
	// Copies are the other versions of the state, oldest first.
	Copies []*Copy
	// Forks and Unlocks are those that are neither verified nor dismissed.
	Forks, Dismissed []*Fork
	Unlocks          []ledger.AuditEntry
	// JournalledUnlocks removed the lock of a tfsafe run, whose journal says what that run did.
	JournalledUnlocks []ledger.AuditEntry

	// Provisioners says, of each resource that the configuration declares, whether creating it runs any.
	Provisioners map[string]bool

	Casebook   Casebook
	Reconciled Reconciled

	Sources []Source
	Gaps    []Gap
}

// An Apply is a tfsafe run with its journal.
type Apply struct {
	Run     ledger.Attempt `json:"run"`
	Journal []ledger.Entry `json:"journal"`
}

// isWhole is false if some of the journal has been deleted, as by a bucket's lifecycle rule.
func (r Apply) isWhole() bool { return len(r.Journal) >= r.Run.JournalEntries }

// A Key names one object. The ID is empty if none is on record.
type Key struct {
	Address string `json:"address"`
	ID      string `json:"id"`
}

// In reports whether a state has the object.
func (k Key) In(file tfstate.File) bool {
	return slices.ContainsFunc(file.EntriesAt(k.Address), func(e tfstate.Entry) bool { return e.ID == k.ID })
}

// MergeHoldPrefix starts the ID of a hold that stands for no writer.
const MergeHoldPrefix = "merged-"

// LacksAWriter is true if there was a writer of whose work there is no whole journal or
// log. A version that it wrote is no substitute, since it may not be its last.
func (e *Evidence) LacksAWriter() bool {
	pointsToOne := func(h ledger.Hold) bool {
		journalled := slices.ContainsFunc(e.Runs, func(r Apply) bool { return r.Run.ID == h.RunID && r.isWhole() })
		return !strings.HasPrefix(h.ID, MergeHoldPrefix) && !isStateLost(h) && (h.Cause == ledger.LockLost || !journalled)
	}
	wasOverwritten := func(f *Fork) bool { return f.Lost.Kind != ErroredState && !slices.ContainsFunc(e.Holds, isStateLost) }
	return len(e.Logs) == 0 && (slices.ContainsFunc(e.Holds, pointsToOne) || slices.ContainsFunc(e.Forks, wasOverwritten) || len(e.Unlocks) > 0)
}

// Earlier returns the earlier time. It takes the zero time to mean "not known".
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Clock formats a time for people.
func Clock(t time.Time) string {
	if t.IsZero() {
		return "?"
	}
	return t.UTC().Format(time.RFC3339)
}

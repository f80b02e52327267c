package holder

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/internal/tfstate"
)

// Progress is how far an apply has got.
type Progress struct {
	Done, Total int
	// Working are the starts that have no end yet, oldest first.
	Working []ledger.Entry
}

// ProgressIn reads a journal.
func ProgressIn(journal []ledger.Entry) (p Progress) {
	// A replacement is planned as one change, and done as two.
	remaining, working := map[string]int{}, map[string]ledger.Entry{}
	for _, e := range journal {
		action := tfmsg.Action(e.Action)
		switch {
		case e.Step == ledger.Planned && action == tfmsg.Replace:
			remaining[e.Address] += 2
		case e.Step == ledger.Planned && slices.Contains([]tfmsg.Action{tfmsg.Create, tfmsg.Update, tfmsg.Delete, tfmsg.Invoke}, action):
			remaining[e.Address]++
		case e.Step == ledger.Started:
			working[e.Address] = e
		case e.Step == ledger.Completed || e.Step == ledger.Errored:
			delete(working, e.Address)
			if left, planned := remaining[e.Address]; planned && e.Step == ledger.Completed {
				remaining[e.Address] = left - 1
			}
		}
	}
	for _, left := range remaining {
		p.Total++
		if left <= 0 {
			p.Done++
		}
	}
	for e := range maps.Values(working) {
		// The plan's addresses have their secrets masked, so one that differs may hold a secret.
		if _, planned := remaining[e.Address]; !planned {
			e.Address = tfstate.Address(e.Address).MapKeys(func(string) string { return "(redacted)" })
		}
		p.Working = append(p.Working, e)
	}
	slices.SortFunc(p.Working, func(a, b ledger.Entry) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Address, b.Address)) })
	return p
}

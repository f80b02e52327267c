package evidence

import (
	"cmp"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/safeapply"
)

// A Writer is one apply, or one identity in the cloud's audit log, and what it did.
type Writer struct {
	// Name is unique in a report, such as "run ID" or "log apply.txt (DIGEST)".
	Name string `json:"name"`
	// RunID, Who and Outcome are set for tfsafe's own applies. Outcome is empty
	// if the run never recorded one.
	RunID   string            `json:"run_id,omitempty"`
	Who     string            `json:"who,omitempty"`
	Outcome safeapply.Outcome `json:"outcome,omitempty"`
	// Timeline is in order of starting.
	Timeline []Work `json:"timeline"`
	// Calls are its requests in the cloud's audit log.
	Calls []liveness.Call `json:"calls,omitempty"`

	// releases are the addresses that it dropped from state on purpose.
	releases []string
}

// Releases returns the addresses that w dropped from state on purpose.
func Releases(w Writer) []string { return w.releases }

// Work is one create, update or delete of one object. A replacement is two.
type Work struct {
	Writer  string           `json:"writer"`
	Address string           `json:"address"`
	ID      string           `json:"id,omitempty"`
	Action  safeapply.Action `json:"action"`
	Result  WorkResult       `json:"result"`
	// Provisioning is true once a create's provisioners have begun, which shows that its object was made.
	Provisioning bool `json:"provisioning,omitempty"`
	// Time is that of the last thing known about it. A plain log may have none.
	Time time.Time `json:"time,omitzero"`
}

// A WorkResult is how far a piece of [Work] is known to have got.
type WorkResult string

// The results. Package recovery says what each means.
const (
	Planned   WorkResult = "planned"
	Started   WorkResult = "started"
	Failed    WorkResult = "failed"
	Completed WorkResult = "completed"
)

// Writers returns what each apply did, by its journal or its log.
func (e *Evidence) Writers() []Writer {
	writers := make([]Writer, 0, len(e.Runs)+len(e.Logs))
	for _, r := range e.Runs {
		w := Writer{Name: RunName(r.Run.ID), RunID: r.Run.ID, Who: r.Run.Who, Outcome: safeapply.Outcome(r.Run.Outcome)}
		w.replay(r.Journal, w.Outcome != "" && w.Outcome != safeapply.OutcomeUnknown && r.isWhole())
		writers = append(writers, w)
	}
	for _, log := range e.Logs {
		w := Writer{Name: log.WriterName()}
		w.replay(log.Entries, log.Ended)
		writers = append(writers, w)
	}
	return writers
}

// RunName is the name of a tfsafe apply as a [Writer].
func RunName(id string) string { return "run " + id }

type task struct {
	Address string
	action  safeapply.Action
}

// replay builds the timeline from a journal, which is whole if it has ended.
func (w *Writer) replay(journal []ledger.Entry, ended bool) {
	t := timeline{work: []Work{}, open: map[task]*openWork{}}
	var planned []Work
	untouched := map[task]bool{}
	for _, e := range journal {
		if e.Step == ledger.Provisioning {
			t.provision(e.Address)
			continue
		}
		for _, action := range ActionsOf(e) {
			work := Work{Writer: w.Name, Address: e.Address, ID: e.ID, Action: action, Time: e.Time}
			untouched[task{e.Address, action}] = e.Step == ledger.Planned
			switch e.Step {
			case ledger.Planned:
				work.Result = Planned
				planned = append(planned, work)
			case ledger.Started:
				t.start(work)
			case ledger.Completed:
				t.end(work, Completed)
			case ledger.Errored:
				t.end(work, Failed)
			}
		}
		if safeapply.Action(e.Action) == safeapply.ActionForget {
			w.releases = append(w.releases, e.Address)
		}
	}
	for _, work := range planned {
		if key := (task{work.Address, work.Action}); !ended && untouched[key] {
			t.work = append(t.work, work)
			untouched[key] = false
		}
	}
	w.Timeline = t.work
}

// ActionsOf returns the changes to objects that an entry stands for. A replacement is two.
func ActionsOf(e ledger.Entry) []safeapply.Action {
	action := safeapply.Action(e.Action)
	switch action {
	case safeapply.ActionCreate, safeapply.ActionUpdate, safeapply.ActionDelete:
		return []safeapply.Action{action}
	case safeapply.ActionReplace:
		return []safeapply.Action{safeapply.ActionDelete, safeapply.ActionCreate}
	}
	return nil
}

// A timeline pairs starts with ends.
type timeline struct {
	work []Work
	open map[task]*openWork
}

// openWork is usually one start. Deletes of a deposed and a current object can
// overlap, and since their ends carry no ID, neither counts until both are in.
type openWork struct {
	starts []int
	ends   int
	failed bool
}

func (t *timeline) start(work Work) {
	key := task{work.Address, work.Action}
	open := t.open[key]
	if open == nil || work.Action != safeapply.ActionDelete || slices.ContainsFunc(open.starts, func(i int) bool { return t.work[i].ID == work.ID }) {
		open = &openWork{} // any earlier start belongs to an attempt that broke off
		t.open[key] = open
	}
	work.Result = Started
	open.starts = append(open.starts, len(t.work))
	t.work = append(t.work, work)
}

// provision marks the create in progress. With none, the provisioner is a delete's.
func (t *timeline) provision(address string) {
	if open := t.open[task{address, safeapply.ActionCreate}]; open != nil {
		t.work[open.starts[0]].Provisioning = true
	}
}

func (t *timeline) end(work Work, result WorkResult) {
	key := task{work.Address, work.Action}
	if t.open[key] == nil {
		t.start(work)
	}
	open := t.open[key]
	open.ends++
	open.failed = open.failed || result == Failed
	if open.ends < len(open.starts) {
		return
	}
	if open.failed {
		result = Failed
	}
	for _, i := range open.starts {
		started := &t.work[i]
		started.ID = cmp.Or(work.ID, started.ID)
		started.Result = result
		started.Time = work.Time
	}
	delete(t.open, key)
}

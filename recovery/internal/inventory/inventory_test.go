package inventory

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery/internal/applylog"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/safeapply"
)

// logOf reads "STEP ACTION NAME[=ID] [MINUTE]; ...". A last "end" marks it whole.
func logOf(text string) evidence.Log {
	log := evidence.Log{Name: text}
	for item := range strings.SplitSeq(text, ";") {
		words := strings.Fields(item)
		if log.Ended = words[0] == "end"; log.Ended {
			break
		}
		name, id, _ := strings.Cut(words[2], "=")
		e := ledger.Entry{Step: ledger.Step(words[0]), Action: words[1], Address: "t." + name, ID: id}
		if len(words) > 3 {
			minute, _ := strconv.Atoi(words[3])
			e.Time = time.Date(2030, 1, 1, 0, minute, 0, 0, time.UTC)
		}
		log.Entries = append(log.Entries, e)
	}
	return log
}

// stateOf reads "NAME=ID ...", with a "!" after a tainted entry and a "~" after a deposed one.
func stateOf(text string) *evidence.Copy {
	c := &evidence.Copy{Data: []byte(text + " ")}
	copy(c.Content[:], text)
	for word := range strings.FieldsSeq(text) {
		name, id, _ := strings.Cut(strings.TrimRight(word, "!~"), "=")
		c.Entries = append(c.Entries, tfstate.Entry{Address: "t." + name, ID: id, Tainted: strings.HasSuffix(word, "!"), Deposed: strings.HasSuffix(word, "~")})
	}
	return c
}

func TestConditions(t *testing.T) {
	for name, test := range map[string]struct {
		logs        []string
		before, now string
		want        string
	}{
		"made and saved":            {logs: []string{"started create a; completed create a=1"}, now: "a=1", want: "a=1 managed"},
		"made and lost":             {logs: []string{"started create a; completed create a=1"}, want: "a=1 orphan"},
		"only a version has it":     {before: "a=1 b=2", now: "b=2", want: "a=1 orphan, b=2 managed"},
		"only an update shows it":   {logs: []string{"started update a=1; completed update a=1"}, want: "a=1 orphan"},
		"made twice":                {logs: []string{"completed create a=1", "completed create a=2"}, now: "a=2", want: "a=1 duplicate, a=2 managed"},
		"made twice, and both lost": {logs: []string{"completed create a=1", "completed create a=2"}, want: "a=1 duplicate, a=2 duplicate"},
		"destroyed and saved":       {logs: []string{"started delete a=1; completed delete a"}, before: "a=1", want: "a=1 removed"},
		"destroyed and restored":    {logs: []string{"started delete a=1; completed delete a"}, now: "a=1", want: "a=1 gone"},
		"released on purpose":       {logs: []string{"planned forget a; end"}, before: "a=1", want: "a=1 removed"},
		"replaced and restored": {
			logs: []string{"started delete a=1; completed delete a; started create a; completed create a=2"}, now: "a=1", want: "a=1 gone, a=2 orphan",
		},
		"replaced under its name": {
			logs: []string{"started delete a=n; completed delete a; started create a; completed create a=n"}, now: "a=n", want: "a=n managed",
		},
		"killed in a replacement": {
			logs: []string{"planned replace a; started delete a=1; completed delete a"}, now: "a=1", want: "a= may_have_started, a=1 gone",
		},
		"killed before a replacement":     {logs: []string{"planned replace a"}, now: "a=1", want: "a= may_have_started, a=1 may_have_started"},
		"killed in a delete":              {logs: []string{"started delete a=1"}, now: "a=1", want: "a=1 unfinished"},
		"killed in a delete, and updated": {logs: []string{"started delete a=1", "completed update a=1"}, now: "a=1", want: "a=1 unfinished"},
		"one of two deletes ends": {
			logs: []string{"started delete a=1; started delete a=2; completed delete a"}, now: "a=1 a=2~", want: "a=1 unfinished, a=2 deposed",
		},
		"planned, and the log ends":        {logs: []string{"planned create a; end"}, want: ""},
		"planned, and the log breaks off":  {logs: []string{"planned create a"}, want: "a= may_have_started"},
		"killed, and someone made another": {logs: []string{"started create a"}, now: "a=2", want: "a= unfinished, a=2 managed"},
		"killed, and tried again": {
			logs: []string{"started create a; started create a; completed create a=2; end"}, now: "a=2", want: "a= unfinished, a=2 managed",
		},
		"failed and tainted":     {logs: []string{"started create a; errored create a; end"}, now: "a=1!", want: "a=1 tainted"},
		"tainted and lost":       {before: "a=1!", want: "a=1 tainted"},
		"a type without IDs":     {logs: []string{"completed create a; started update a=name; completed update a"}, now: "a=", want: "a= managed"},
		"renamed":                {before: "a=1", now: "b=1", want: "b=1 managed"},
		"two that share an ID":   {before: "a=1 b=1", now: "b=1", want: "a=1 orphan, b=1 managed"},
		"made with another's ID": {logs: []string{"completed create a=1"}, now: "b=1", want: "a=1 orphan, b=1 managed"},
		"a spare given a new home": {
			logs: []string{"completed create a=1", "completed create a=2"}, now: "a=2 spare=1", want: "a=2 managed, spare=1 managed",
		},
		"destroyed, and later remade": {
			logs: []string{"completed create a=n 9", "started delete a=n 1; completed delete a 2"}, want: "a=n orphan",
		},
		"destroyed and remade, in no known order": {
			logs: []string{"completed create a=n", "started delete a=n; completed delete a"}, want: "a=n unfinished",
		},
	} {
		t.Run(name, func(t *testing.T) {
			ev := &evidence.Evidence{Current: stateOf(test.now), Copies: []*evidence.Copy{stateOf(test.before)}}
			for _, text := range test.logs {
				ev.Logs = append(ev.Logs, logOf(text))
			}
			expectConditions(t, Of(ev), test.want)
		})
	}
}

// A world is what really exists, as IDs with their addresses.
type world struct {
	existing map[string]string
	made     int
}

// apply does random work from a base state, is killed at a random point, and
// loses the end of its journal. It returns what it would have saved.
func (w *world) apply(t *rapid.T, base map[string]string) (journal []ledger.Entry, saved *evidence.Copy) {
	var work []ledger.Entry
	for _, address := range []string{"t.a", "t.b", "t.c"} {
		actions := []string{"create", "none"}
		if base[address] != "" {
			actions = []string{"update", "delete", "replace", "none"}
		}
		planned := ledger.Entry{Step: ledger.Planned, Address: address, Action: rapid.SampledFrom(actions).Draw(t, "action")}
		journal = append(journal, planned)
		for _, action := range evidence.ActionsOf(planned) {
			work = append(work, ledger.Entry{Address: address, Action: string(action), ID: base[address]})
		}
	}
	intent, state := len(journal), map[string]string{"t.a": base["t.a"], "t.b": base["t.b"], "t.c": base["t.c"]}
	for _, e := range work[:rapid.IntRange(0, len(work)).Draw(t, "work done")] {
		started, completed := e, e
		started.Step, completed.Step = ledger.Started, ledger.Completed
		switch e.Action {
		case "create":
			w.made++
			started.ID, completed.ID = "", fmt.Sprint("new", w.made)
			w.existing[completed.ID] = e.Address
		case "delete":
			completed.ID = ""
			delete(w.existing, e.ID)
		}
		journal, state[e.Address] = append(journal, started, completed), completed.ID
	}
	saved = &evidence.Copy{}
	for address, id := range state {
		if id != "" {
			saved.Entries = append(saved.Entries, tfstate.Entry{Address: address, ID: id})
		}
	}
	return journal[:rapid.IntRange(intent, len(journal)).Draw(t, "journal kept")], saved
}

func TestNoDisagreementGoesUnnamed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base := map[string]string{"t.a": "old1", "t.b": "old2"}
		w := world{existing: map[string]string{"old1": "t.a", "old2": "t.b"}}
		ev, survivors := &evidence.Evidence{}, []*evidence.Copy{stateOf("a=old1 b=old2")}
		ev.Copies = survivors[:1:1]
		for i := range rapid.IntRange(1, 3).Draw(t, "writers") {
			journal, saved := w.apply(t, base)
			ev.Logs, survivors = append(ev.Logs, evidence.Log{Name: fmt.Sprint(i), Log: applylog.Log{Entries: journal}}), append(survivors, saved)
		}
		ev.Current = survivors[rapid.IntRange(0, len(survivors)-1).Draw(t, "survivor")]
		v := Of(ev)
		named := func(address, id string) bool {
			return len(v.At(address, func(o *Object) bool { return !o.Settled() && (o.ID == id || o.ID == "") })) > 0
		}
		for id, address := range w.existing {
			if entry, _ := ev.Current.At(address); entry.ID != id && !named(address, id) {
				t.Fatalf("%s exists as %s, and is neither in state nor named", address, id)
			}
		}
		for _, entry := range ev.Current.Entries {
			if w.existing[entry.ID] == "" && v.Find(evidence.Key{Address: entry.Address, ID: entry.ID}).Settled() {
				t.Fatalf("%s is gone, and passes for managed", entry.ID)
			}
		}
	})
}

func expectConditions(t *testing.T, v *Inventory, want string) {
	t.Helper()
	var got []string
	for _, o := range v.Objects() {
		got = append(got, fmt.Sprintf("%s=%s %s", strings.TrimPrefix(o.Address, "t."), o.ID, o.Condition))
	}
	slices.Sort(got)
	if diff := cmp.Diff(want, strings.Join(got, ", ")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestWhatIsLearnedLeavesTheEvidenceAlone(t *testing.T) {
	ev := &evidence.Evidence{Current: stateOf(""), Logs: []evidence.Log{logOf("planned create b; planned create c; started create a")}}
	const atFirst = "a= unfinished, b= may_have_started, c= may_have_started"
	needs := map[string][]string{"t.b": {"t.a"}}

	absent := Of(ev)
	absent.RuleOutDependents(needs)
	expectConditions(t, absent, atFirst) // the log may have lost the create's end
	absent.Learn(absent.ByAddress["t.a"], []Finding{{Exists: Absent}})
	absent.RuleOutDependents(needs)
	expectConditions(t, absent, "a= removed, b= removed, c= may_have_started")

	found := Of(ev)
	found.Learn(found.ByAddress["t.a"], []Finding{{Exists: Present, ID: "1"}})
	expectConditions(t, found, "a=1 orphan, b= may_have_started, c= may_have_started")

	expectConditions(t, Of(ev), atFirst)
}

func TestPlannedCreatesAreSuspectOnlyIfAWriterLeftNoRecord(t *testing.T) {
	plan := safeapply.Summary{Changes: []safeapply.ResourceChange{{Address: "t.a", Action: safeapply.ActionCreate}}}
	lostLock := []ledger.Hold{{Cause: ledger.LockLost}}
	absence := evidence.Casebook{Absences: []evidence.Ruling{{Address: "t.a"}}}
	for want, ev := range map[string]*evidence.Evidence{
		"":                    {Current: stateOf(""), Holds: lostLock, Logs: []evidence.Log{logOf("end")}},
		"a= may_have_started": {Current: stateOf(""), Holds: lostLock},
		"a= removed":          {Current: stateOf(""), Holds: lostLock, Casebook: absence},
	} {
		v := Of(ev)
		v.SuspectCreates(plan)
		expectConditions(t, v, want)
	}
}

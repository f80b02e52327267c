package recovery_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

func TestReportFromLogsAlone(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("both"), object("first"))
	first := s.saveLog(s.Terraform("apply", "-auto-approve", "-json"))
	s.backend.SetState([]byte(`{"version": 4, "terraform_version": "1.5.0", "serial": 1, "lineage": "l"}`))
	second := s.saveLog(s.Terraform("apply", "-auto-approve", "-target=terraform_data.both"))
	s.Stack = testlab.NewStack(t, s.Read("main.tf")+s.Read("backend.tf")) // never initialised

	report := expectRows(t, s.reconciler(recovery.Options{Logs: []string{first, second, first}}), "both duplicate decide",
		"both managed none", "first orphan adopt")
	expectText(t, report.Text(), "Applies are not on hold")
	var document struct {
		Objects []struct {
			Address, ID string
			InState     bool `json:"in_state"`
		}
	}
	check(t, json.Unmarshal(must(json.Marshal(report))(t), &document))
	all, inState := map[string]string{}, map[string]string{}
	for _, o := range document.Objects {
		if all[o.ID] = o.Address; o.InState {
			inState[o.ID] = o.Address
		}
	}
	expect(t, "the objects", all, s.existing())
	expect(t, "the objects in state", inState, s.managed())
}

func TestOrdinaryAppliesAreLeftOutUnlessAskedFor(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("db"))
	before := time.Now()
	must(s.runner().Run(t.Context(), nil))(t)
	s.backend.SetState([]byte(`{"version": 4, "terraform_version": "1.5.0", "serial": 2, "lineage": "l"}`))
	expectRows(t, s.reconciler(recovery.Options{}))
	expectRows(t, s.reconciler(recovery.Options{Since: before}), "db orphan adopt")
}

func TestVerifierInDoubtProvesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.crash(created("failing", "1"), created("vague", "2"))
	opts := recovery.Options{Verifier: recovery.VerifierFunc(func(_ context.Context, q recovery.Query) (recovery.Finding, error) {
		if q.ID == "1" {
			return recovery.Finding{Exists: recovery.Absent}, errors.New("bad token hunter2-token")
		}
		return recovery.Finding{Exists: "no"}, nil
	})}
	opts.Runner.Env = map[string]string{"CLOUD_TOKEN": "hunter2-token"}
	expectText(t, expectRows(t, s.reconciler(opts), "failing orphan adopt", "vague orphan adopt").Text(), "the verifier failed: bad token (redacted)")
}

func TestUntrustedTextStaysText(t *testing.T) {
	report := recovery.Report{Objects: []recovery.Object{{Address: `t.a["x  |<b>"]`, ID: "\x1b[2J\n# [link](x)", Condition: recovery.Orphan}}}
	expectText(t, report.Text(), `  t.a["x  |<b>"]   # [link](x)  no`)
	expectText(t, report.Markdown(), `| t.a\["x  \|&lt;b>"\] |  # \[link\](x) | no |`)
}

func TestUnusableLogsAreRefused(t *testing.T) {
	s := &site{t: t}
	huge := s.saveLog("")
	check(t, os.Truncate(huge, 257<<20))
	for path, want := range map[string]string{huge: "over 256 MiB", s.saveLog("<html>"): "no output of a Terraform apply",
		t.TempDir() + "/missing": "missing"} {
		_, err := recovery.New(t.TempDir(), &recovery.Options{Logs: []string{path}, Runner: safeapply.Options{Binary: testlab.Binary(t)}})
		if failure, ok := errors.AsType[*recovery.LogError](err); !ok || failure.Path != path {
			t.Fatalf("%s gave %v", path, err)
		}
		expectText(t, err.Error(), want)
	}
}

// BenchmarkReport reports on 10,000 objects, half from a journal and half from
// a CI log, with a state that has every second one. It includes reading the
// log, `terraform state pull`, and writing all three formats.
func BenchmarkReport(b *testing.B) {
	const objects = 10_000
	var journal []ledger.Entry
	var log strings.Builder
	var instances []string
	for i := range objects {
		address, id := fmt.Sprintf(`module.fleet.terraform_data.node["n%d"]`, i), fmt.Sprintf("%032x", i)
		if i < objects/2 {
			for _, step := range []ledger.Step{ledger.Planned, ledger.Started} {
				journal = append(journal, ledger.Entry{Time: time.Now(), Step: step, Address: address, Action: "create"})
			}
			journal = append(journal, ledger.Entry{Time: time.Now(), Step: ledger.Completed, Address: address, Action: "create", ID: id})
		} else {
			fmt.Fprintf(&log, "%[1]s  # %[2]s will be created\n%[1]s%[2]s: Creating...\n%[1]s%[2]s: Creation complete after 1s [id=%[3]s]\n",
				"2020-01-31T09:00:00.1234567Z \x1b[0m\x1b[1m", address, id)
		}
		if i%2 == 0 {
			instances = append(instances, fmt.Sprintf(`{"index_key": "n%d", "attributes": {"id": %q, "input": null, "output": null}}`, i, id))
		}
	}
	backend, records := testlab.HTTPBackend(b), must(store.NewDir(b.TempDir()))(b)
	backend.SetState(fmt.Appendf(nil, `{"version": 4, "terraform_version": "1.5.0", "serial": 1, "lineage": "l", "resources": [{
		"module": "module.fleet", "mode": "managed",
		"type": "terraform_data", "name": "node",
		"provider": "provider[\"terraform.io/builtin/terraform\"]", "instances": [%s]}]}`, strings.Join(instances, ",")))
	stack := testlab.NewStack(b, backend.Block()).Init()
	stack.Write("apply.log", log.String())
	book := ledger.New(records, must(statelock.ReadBackend(stack.Dir, nil))(b).State())
	run := ledger.Attempt{Run: liveness.Run{ID: record.NewID(), Started: time.Now()}, Operation: statelock.OperationApply,
		MayHaveUnsavedWork: true, Finished: time.Now()}
	must(book.SaveAttempt(b.Context(), run, store.Absent))(b)
	check(b, book.WriteJournal(b.Context(), run.ID, 0, journal))

	opts := &recovery.Options{Logs: []string{stack.Path("apply.log")}, Runner: safeapply.Options{Binary: stack.Binary, Store: records}}
	for b.Loop() {
		report := must(must(recovery.New(stack.Dir, opts))(b).Report(b.Context()))(b)
		must(json.Marshal(report))(b)
		for _, text := range []string{report.Text(), report.Markdown()} {
			if !strings.Contains(text, "Objects: 5000 orphan, 5000 managed.") {
				b.Fatalf("%.500s", text)
			}
		}
	}
}

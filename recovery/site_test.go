package recovery_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/httpbackend"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// A site is a checkout, an http backend, a store and a cloud. The cloud is a
// directory with a file per object, named by its ID and holding its address.
type site struct {
	*testlab.Stack
	t       *testing.T
	backend *httpbackend.Server
	store   *store.Dir
	cloud   string
}

func newSite(t *testing.T, resources ...string) *site {
	t.Helper()
	s := &site{t: t, backend: testlab.HTTPBackend(t), store: must(store.NewDir(t.TempDir()))(t), cloud: t.TempDir()}
	s.Stack = s.checkOut(resources...)
	return s
}

func (s *site) checkOut(resources ...string) *testlab.Stack {
	stack := testlab.NewStack(s.t, strings.Join(resources, ""))
	stack.Write("backend.tf", s.backend.Block()+fmt.Sprintf("locals { cloud = %q }\n", s.cloud))
	return stack.Init()
}

// object returns a resource that makes a file in the cloud. extra is more of its body.
func object(name string, extra ...string) string {
	return fmt.Sprintf(`
resource "terraform_data" %[1]q {
  provisioner "local-exec" { command = "printf terraform_data.%[1]s > '${local.cloud}/${self.id}'" }
  %s
}
`, name, strings.Join(extra, "\n  "))
}

// gate keeps an object in flight, once it exists, as [testlab.Gated] does.
func gate(name string) string {
	return fmt.Sprintf(`provisioner "local-exec" { command = "touch started.%[1]s; `+
		`while [ -f started.%[1]s ] && [ ! -f go.%[1]s ]; do sleep 0.05; done" }`, name)
}

func after(name string) string { return "depends_on = [terraform_data." + name + "]" }

// existing returns the cloud's objects: addresses by ID.
func (s *site) existing() map[string]string {
	objects := map[string]string{}
	entries, _ := os.ReadDir(s.cloud)
	for _, entry := range entries {
		address, _ := os.ReadFile(filepath.Join(s.cloud, entry.Name()))
		objects[entry.Name()] = string(address)
	}
	return objects
}

// Check makes the site a verifier that can also search by address.
func (s *site) Check(_ context.Context, q recovery.Query) (recovery.Finding, error) {
	finding := recovery.Finding{Exists: recovery.Absent}
	for id, address := range s.existing() {
		if id == q.ID || q.ID == "" && address == q.Address && (finding.ID == "" || !slices.Contains(q.Others, id)) {
			finding = recovery.Finding{Exists: recovery.Present, ID: id}
		}
	}
	return finding, nil
}

func (s *site) options() safeapply.Options {
	return safeapply.Options{Binary: s.Binary, Store: s.store}
}

func (s *site) runner() *safeapply.Runner {
	return must(safeapply.New(s.Dir, new(s.options())))(s.t)
}

func (s *site) reconciler(opts recovery.Options) *recovery.Reconciler {
	s.t.Helper()
	opts.Runner.Binary = s.Binary
	if opts.Runner.Store == nil {
		opts.Runner.Store = s.store
	}
	return must(recovery.New(s.Dir, &opts))(s.t)
}

func (s *site) ledger() *ledger.Ledger {
	return ledger.New(s.store, must(statelock.ReadBackend(s.Dir, nil))(s.t).State())
}

// crash leaves the records of an apply that died with this journal.
func (s *site) crash(journal ...ledger.Entry) {
	s.t.Helper()
	now := time.Now().UTC()
	run := ledger.Attempt{
		Run: liveness.Run{ID: record.NewID(), Started: now}, Operation: statelock.OperationApply, Who: "ci@runner",
		MayHaveUnsavedWork: true, Finished: now, Outcome: string(safeapply.OutcomeUnknown),
	}
	must(s.ledger().SaveAttempt(s.t.Context(), run, store.Absent))(s.t)
	check(s.t, s.ledger().WriteJournal(s.t.Context(), run.ID, 0, journal))
}

func created(name, id string) ledger.Entry {
	return ledger.Entry{Step: ledger.Completed, Address: "terraform_data." + name, Action: "create", ID: id}
}

// saveLog writes a log outside the checkout, and returns its path.
func (s *site) saveLog(text string) string {
	path := filepath.Join(s.t.TempDir(), "apply.txt")
	check(s.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// managed returns the state's objects, as existing does.
func (s *site) managed() map[string]string {
	var state struct {
		Resources []struct {
			Type, Name string
			Instances  []struct{ Attributes struct{ ID string } }
		}
	}
	objects := map[string]string{}
	if data := s.backend.State(); data != nil {
		check(s.t, json.Unmarshal(data, &state))
	}
	for _, r := range state.Resources {
		for _, instance := range r.Instances {
			objects[instance.Attributes.ID] = r.Type + "." + r.Name
		}
	}
	return objects
}

// expectRecovered checks, without package recovery, that applies run again,
// that the plan is empty, and that state has exactly the objects that exist.
func (s *site) expectRecovered(objects int) {
	s.t.Helper()
	if result := must(s.runner().Run(s.t.Context(), nil))(s.t); result.Outcome != safeapply.NoChanges {
		s.t.Errorf("the next apply had work to do: %s", result.Plan.Summary)
	}
	expect(s.t, "the objects in state", s.managed(), s.existing())
	expect(s.t, "the number of objects", len(s.existing()), objects)
}

func (s *site) expectOnHold() {
	s.t.Helper()
	_, err := s.runner().Run(s.t.Context(), nil)
	expectError(s.t, err, safeapply.ErrOnHold)
}

// decisions returns the audit trail without its applies.
func (s *site) decisions() []safeapply.AuditEntry {
	return slices.DeleteFunc(must(s.runner().Audit(s.t.Context()))(s.t), func(e safeapply.AuditEntry) bool { return e.Apply != nil })
}

// audited returns the actions of those decisions.
func (s *site) audited() (actions []string) {
	for _, entry := range s.decisions() {
		actions = append(actions, entry.Action)
	}
	return actions
}

// rows returns "NAME CONDITION NEXT" for each object, sorted.
func rows(report *recovery.Report) (lines []string) {
	for _, o := range report.Objects {
		lines = append(lines, fmt.Sprint(strings.TrimPrefix(o.Address, "terraform_data."), " ", o.Condition, " ", o.Next))
	}
	slices.Sort(lines)
	return lines
}

func expectRows(t *testing.T, r *recovery.Reconciler, want ...string) *recovery.Report {
	t.Helper()
	report := must(r.Report(t.Context()))(t)
	if diff := cmp.Diff(want, rows(report)); diff != "" {
		t.Fatalf("the report (-want +got):\n%s\n%s", diff, report.Text())
	}
	return report
}

func addressesOf(adoption *recovery.Adoption) (names []string) {
	for _, imported := range adoption.Imported {
		names = append(names, strings.TrimPrefix(imported.Address, "terraform_data."))
	}
	return names
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func expectError(t *testing.T, err, want error, says ...string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
	expectText(t, err.Error(), says...)
}

func expectNext(t *testing.T, err error, want recovery.Step) {
	t.Helper()
	if step, ok := errors.AsType[*recovery.StepError](err); !ok || step.Next != want {
		t.Fatalf("got error %#v, want one whose next step is %s", err, want)
	}
}

func expectText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("there is no %q in:\n%s", part, text)
		}
	}
}

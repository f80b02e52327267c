package recovery_test

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/safeapply"
)

// file returns a resource whose type cannot be imported.
func file(dir, name string) string {
	return fmt.Sprintf("\nresource \"local_file\" %[1]q {\n  filename = %[2]q\n  content = %[1]q\n}\n", name, filepath.Join(dir, name))
}

// saveEach makes Terraform save the state as each resource finishes.
const saveEach = "9223372037"

// withLocalProvider adds a checkout's provider, and returns the environment that finds it.
func withLocalProvider(t *testing.T, stack *testlab.Stack, resources string) map[string]string {
	block, env := testlab.Mirrored(t, "local")
	stack.Env = []string{"TF_CLI_CONFIG_FILE=" + env["TF_CLI_CONFIG_FILE"], "TF_STATE_PERSIST_INTERVAL=" + saveEach}
	env = map[string]string{"TF_CLI_CONFIG_FILE": env["TF_CLI_CONFIG_FILE"], "TF_STATE_PERSIST_INTERVAL": saveEach}
	stack.Write("files.tf", block+resources)
	stack.Init()
	return env
}

// An engineer force-unlocks a live apply, and applies. Nobody keeps a log.
func TestIncidentIsRecoveredInThreeSteps(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it runs four incidents with a real provider")
	}
	for _, ci := range []string{"tfsafe", "bare"} {
		for _, last := range []string{"ci", "laptop"} {
			t.Run(fmt.Sprintf("%s is evicted, and %s writes last", ci, last), func(t *testing.T) {
				t.Parallel()
				recoverIncident(t, ci == "tfsafe", last == "ci")
			})
		}
	}
}

func recoverIncident(t *testing.T, guarded, ciIsLast bool) {
	// An import would lose triggers_replace, and cannot be done for a file.
	config := []string{object("base"), object("db", after("base"), `triggers_replace = "v1"`, gate("db")),
		object("hotfix", `triggers_replace = "v2"`, gate("hotfix"))}
	s, disk := newSite(t, config...), t.TempDir()
	laptop, versions := s.checkOut(config...), s.keepVersions()
	opts := versions.options()
	// A file that finished first would be saved with the object that is in flight, and then nothing would be lost.
	files := strings.Replace(file(disk, "schema"), "\n}", "\n"+after("db")+"\n}", 1) +
		strings.Replace(file(disk, "patch"), "\n}", "\n"+after("hotfix")+"\n}", 1)
	opts.Runner.Env = withLocalProvider(t, s.Stack, files)
	withLocalProvider(t, laptop, files)
	applying(s.Stack, "base")()

	awaitCI := s.startApply(guarded, opts.Runner.Env, "terraform_data.db", "local_file.schema")
	laptop.Terraform("force-unlock", "-force", s.backend.LockID())
	intruder := laptop.Start("apply", "-auto-approve", "-target=terraform_data.hotfix", "-target=local_file.patch")
	laptop.AwaitStarted("hotfix")
	finishes := []func(){func() { s.Release("db"); awaitCI() }, func() { laptop.Release("hotfix"); intruder.Wait(t) }}
	lost := []string{"restore local_file.schema", "restore terraform_data.db"}
	if ciIsLast {
		slices.Reverse(finishes)
		lost = []string{"restore local_file.patch", "restore terraform_data.hotfix"}
	}
	written := map[string]any{}
	for _, finish := range finishes {
		finish()
		maps.Copy(written, s.entries(s.backend.State()))
	}

	r := s.reconciler(opts)
	report := must(r.Report(t.Context()))(t)
	expect(t, "the next step", report.Next(), recovery.StepMerge)
	expectError(t, errorOf(r.Verify(t.Context(), nil)), recovery.ErrUnreconciled, "Merge it")
	expect(t, "the changes", changesOf(must(r.Merge(t.Context(), nil))(t)), lost)
	expect(t, "the entries", s.entries(s.backend.State()), written)
	expect(t, "the number of entries", len(written), 5)

	result := must(r.Verify(t.Context(), nil))(t)
	expect(t, "the holds lifted and kept, and the work left", []int{len(result.Lifted), len(result.Kept), len(result.Remaining)}, []int{1, 0, 0})
	s.Terraform("plan", "-detailed-exitcode")
	report = must(r.Report(t.Context()))(t)
	expect(t, "the forks and doubts afterwards", len(report.Forks)+len(report.Doubts), 0)
}

// startApply returns once db is in flight.
func (s *site) startApply(guarded bool, env map[string]string, targets ...string) (await func()) {
	if !guarded {
		args := []string{"apply", "-auto-approve"}
		for _, target := range targets {
			args = append(args, "-target="+target)
		}
		job := s.Start(args...)
		s.AwaitStarted("db")
		return func() { job.Wait(s.t) }
	}
	opts, done := s.options(), make(chan error, 1)
	opts.Env = env
	opts.Inspector = s.onlooker
	runner := must(safeapply.New(s.Dir, &opts))(s.t)
	go func() { done <- errorOf(runner.Run(s.t.Context(), &safeapply.PlanOptions{Targets: targets})) }()
	s.AwaitStarted("db")
	testlab.Eventually(s.t, "the apply to know its lock", func() bool {
		return slices.ContainsFunc(must(s.ledger().OpenAttempts(s.t.Context()))(s.t), func(run ledger.Attempt) bool { return run.LockID != "" })
	})
	return func() { expectError(s.t, <-done, safeapply.ErrLockLost) }
}

func TestEvictedApplyIsMergedWithoutABucket(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	t.Parallel()
	s := newSite(t, collidingConfig...)
	laptop := s.checkOut(collidingConfig...)
	finish := s.evict(laptop, map[string]string{"TF_STATE_PERSIST_INTERVAL": saveEach})
	intruder := laptop.Start("apply", "-auto-approve", "-target=terraform_data.hotfix")
	laptop.AwaitStarted("hotfix")
	finish()
	laptop.Release("hotfix")
	intruder.Wait(t)

	r := s.reconciler(recovery.Options{})
	// The intruder read a save that had the network, unless Terraform is too old to make one.
	expect(t, "the first change", changesOf(must(r.Merge(t.Context(), nil))(t))[0], "restore terraform_data.db")
	must(r.Verify(t.Context(), nil))(t)
	s.expectRecovered(4)
}

// The backend keeps no versions, and no run saw the base. The evicted run's journal stands in for it.
func TestMergeFromWhatARunSaved(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	t.Parallel()
	s := newSite(t, collidingConfig...)
	s.Release("db")
	s.Release("hotfix")
	applying(s.Stack, "base")()
	var saved []byte
	s.overlap(func() { applying(s.Stack, "db")(); saved = s.backend.State() }, applying(s.Stack, "hotfix"))
	s.crash()
	run := must(s.ledger().OpenAttempts(t.Context()))(t)[0]
	must(s.ledger().SaveSnapshot(t.Context(), ledger.Snapshot{RunID: run.ID, Data: saved}))(t)
	r := s.reconciler(recovery.Options{})
	merged, err := r.Merge(t.Context(), nil)
	expectError(t, err, recovery.ErrConflict, "terraform_data.hotfix")
	expect(t, "the hazard", merged.Conflicts[0].Hazard, "ambiguous_base")

	var journal []ledger.Entry
	for _, e := range must(tfstate.Parse(saved))(t).Entries[1:] {
		journal = append(journal, ledger.Entry{Step: ledger.Completed, Address: e.Address, Action: "create", ID: e.ID})
	}
	check(t, s.ledger().WriteJournal(t.Context(), run.ID, 1, journal))
	run.Outcome = string(safeapply.LockLost)
	check(t, s.ledger().CloseAttempt(t.Context(), run))
	check(t, s.ledger().PlaceHold(t.Context(), ledger.HoldFor(run, ledger.LockLost, "lost its lock")))
	expect(t, "the changes", changesOf(must(r.Merge(t.Context(), nil))(t)), []string{"restore terraform_data.db", "restore terraform_data.network"})
	must(r.Verify(t.Context(), nil))(t)
	s.expectRecovered(4)
}

func TestBareErroredStateIsMerged(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("base"), object("db", `triggers_replace = "v1"`))
	applying(s.Stack, "base")()
	s.backend.Refuse(http.MethodPost, http.StatusForbidden)
	s.Start("apply", "-auto-approve").Wait(t)
	s.backend.Intercept(nil)

	// A hold that is placed afterwards, as by an unlock, does not make the file old news.
	check(t, s.ledger().PlaceHold(t.Context(), ledger.Hold{ID: "later", Cause: ledger.Unfinished, Since: time.Now()}))

	r := s.reconciler(recovery.Options{})
	expect(t, "the changes", changesOf(must(r.Merge(t.Context(), nil))(t)), []string{"restore terraform_data.db"})
	expect(t, "the forks left for a second merge", len(must(r.Merge(t.Context(), nil))(t).Forks), 0)
	must(r.Verify(t.Context(), nil))(t)
	s.expectRecovered(2)

	// The file is still there, and no longer counts.
	s.Terraform("destroy", "-auto-approve", "-target=terraform_data.db")
	expectRows(t, r, "base managed none")
}

func TestLostUpdateAndDestroyAreMerged(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	t.Parallel()
	s := newSite(t, object("tuned", "input = 1"), object("old"))
	versions := s.keepVersions()
	applying(s.Stack, "old")() // destroying the latest create would look like a writer that never saw it
	applying(s.Stack)()
	s.Write("main.tf", object("tuned", "input = 2")+object("new"))
	s.overlap(applying(s.Stack, "tuned", "old"), applying(s.Stack, "new"))

	r := s.reconciler(versions.options())
	expectError(t, errorOf(r.Verify(t.Context(), nil)), recovery.ErrUnreconciled, "lacks its work on terraform_data.old, terraform_data.tuned")
	expect(t, "the changes", changesOf(must(r.Merge(t.Context(), nil))(t)), []string{"remove terraform_data.old", "overwrite terraform_data.tuned"})
	s.expectOnHold()

	// The other writer's checkout would quietly undo the update.
	s.Write("main.tf", object("tuned", "input = 1")+object("new"))
	expectError(t, errorOf(r.Verify(t.Context(), nil)), recovery.ErrUnreconciled, "update it again")
	s.Write("main.tf", object("tuned", "input = 2")+object("new"))
	expect(t, "the work left", len(must(r.Verify(t.Context(), nil))(t).Remaining), 0)
}

func TestConflictNeedsANamedChoice(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	t.Parallel()
	s := newSite(t, object("base"), object("db"), object("extra"))
	versions := s.keepVersions()
	applying(s.Stack, "base")()
	s.overlap(applying(s.Stack, "db", "extra"), applying(s.Stack, "db"))
	spare, _ := must(tfstate.Parse(s.backend.State()))(t).At("terraform_data.db")
	r, writes := s.reconciler(versions.options()), len(versions.versions)

	merged, err := r.Merge(t.Context(), nil)
	expectError(t, err, recovery.ErrConflict, "for: terraform_data.db")
	expectText(t, merged.Conflicts[0].Reason, "Both writers made", spare.ID)
	take := &recovery.MergeOptions{Take: []string{"terraform_data.db"}}
	if _, err := s.reconciler(recovery.Options{}).Merge(t.Context(), take); err == nil {
		t.Fatal("a choice without a name was accepted")
	}
	expectError(t, errorOf(r.Merge(t.Context(), &recovery.MergeOptions{Take: take.Take, Keep: []string{"terraform_data.extra"}})),
		recovery.ErrWhichObject, "in no conflict")
	dry := versions.options()
	dry.DryRun = true
	expect(t, "the changes", changesOf(must(s.reconciler(dry).Merge(t.Context(), take))(t)),
		[]string{"overwrite terraform_data.db", "restore terraform_data.extra"})
	expect(t, "the number of writes and of audit entries", []int{len(versions.versions), len(s.audited())}, []int{writes, 0})

	must(r.Merge(t.Context(), take))(t)
	trail := s.decisions()
	expect(t, "the first two entries", []string{trail[0].Action, trail[1].Action, trail[1].By}, []string{"recover_preserve", "recover_merge", "on-call"})
	expectText(t, trail[1].Detail, "chose the lost side for terraform_data.db")

	// The loser still exists, and someone with neither the bucket nor the evidence learns so too.
	for _, r := range []*recovery.Reconciler{r, s.reconciler(recovery.Options{EvidenceDir: t.TempDir()})} {
		expectError(t, errorOf(r.Verify(t.Context(), nil)), recovery.ErrUnreconciled, spare.ID+"] (duplicate)")
	}
	check(t, os.Remove(filepath.Join(s.cloud, spare.ID)))
	must(r.ForgetAll(t.Context(), []recovery.ForgetRequest{{Address: spare.Address, Attestation: "destroyed by hand"}}))(t)
	must(r.Verify(t.Context(), nil))(t)
	s.expectRecovered(3)
}

func TestMergeWritesOnlyOverWhatItExamined(t *testing.T) {
	testlab.Once(t, "it runs many commands, and tests a decision of our own")
	t.Parallel()
	s := newSite(t, object("base"), object("db"), object("hotfix"), object("late"))
	versions := s.keepVersions()
	applying(s.Stack, "base")()
	base := s.backend.State()
	applying(s.Stack, "late")()
	late := s.backend.State()
	versions.versions = versions.versions[:1]
	s.backend.SetState(base)
	s.overlap(applying(s.Stack, "db"), applying(s.Stack, "hotfix"))
	r := s.reconciler(versions.options())

	// A third writer, with no lock, saves the same serial an instant before the merge lands.
	versions.onWrite = sync.OnceFunc(func() { versions.put(late) })
	expectError(t, errorOf(r.Merge(t.Context(), nil)), recovery.ErrStateMoved, "had just saved")
	expectError(t, errorOf(r.Verify(t.Context(), nil)), recovery.ErrUnreconciled, "terraform_data.late")
	expect(t, "the changes", changesOf(must(r.Merge(t.Context(), nil))(t)), []string{"restore terraform_data.late"})
	must(r.Verify(t.Context(), nil))(t)
	s.expectRecovered(4)
}

func TestForgetSparesWhatWasWrittenWhileItWaited(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("db"))
	applying(s.Stack)()
	old := s.backend.State()
	s.Terraform("apply", "-auto-approve", "-replace=terraform_data.db")
	replaced := s.backend.State()
	s.backend.SetState(old)
	s.backend.Intercept(func(method string, body []byte) int {
		if method == "LOCK" && bytes.Contains(body, []byte(`"state-`)) {
			s.backend.SetState(replaced)
		}
		return 0
	})
	_, err := s.reconciler(recovery.Options{By: "on-call"}).ForgetAll(t.Context(),
		[]recovery.ForgetRequest{{Address: "terraform_data.db", Attestation: "gone"}})
	expectError(t, err, recovery.ErrStateMoved)
	expect(t, "the state", string(s.backend.State()), string(replaced))
}

func TestPushOverItsOwnCheckpoint(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	t.Parallel()
	s := newSite(t, object("base"))
	applying(s.Stack)()
	s.Write("more.tf", object("network")+object("db", after("network")))
	s.applyWithoutSaving()
	// Terraform saves one only after 20 seconds, so this is cut from its last state.
	run, unsaved := must(s.ledger().FinishedAttempts(t.Context()))(t)[0], must(tfstate.Parse([]byte(s.Read("errored.tfstate"))))(t)
	unsaved.Serial = 3
	must(s.ledger().SaveSnapshot(t.Context(), ledger.Snapshot{RunID: run.ID, Errored: true, Data: must(unsaved.Encode())(t)}))(t)
	checkpointWithout := func(addresses ...string) {
		instances := maps.Clone(unsaved.Instances)
		maps.DeleteFunc(instances, func(address string, _ *tfstate.Instance) bool { return slices.Contains(addresses, address) })
		s.backend.SetState(must(tfstate.WithSerial(must(unsaved.With(instances).Encode())(t), 2))(t))
	}
	r := s.reconciler(recovery.Options{})

	checkpointWithout("terraform_data.db", "terraform_data.base") // which this apply never touched
	expectError(t, errorOf(r.Push(t.Context())), recovery.ErrStateMoved, "Merge the two")
	checkpointWithout("terraform_data.db")
	expect(t, "the objects pushed", must(r.Push(t.Context()))(t).Objects, 3)
	must(r.Verify(t.Context(), nil))(t)
	s.expectRecovered(3)
}

package recovery_test

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// changes are the steps that write state, for a site from siteWithWorkForEachStep.
var changes = map[string]func(context.Context, *recovery.Reconciler) error{
	"push":  func(ctx context.Context, r *recovery.Reconciler) error { return errorOf(r.Push(ctx)) },
	"adopt": func(ctx context.Context, r *recovery.Reconciler) error { return errorOf(r.Adopt(ctx, nil)) },
	"forget": func(ctx context.Context, r *recovery.Reconciler) error {
		return errorOf(r.ForgetAll(ctx, []recovery.ForgetRequest{{Address: "terraform_data.old", Attestation: "gone"}}))
	},
}

func errorOf[T any](_ T, err error) error { return err }

const secret = "hunter2-in-state"

func siteWithWorkForEachStep(t *testing.T) *site {
	s := newSite(t, object("old", fmt.Sprintf("input = sensitive(%q)", secret)))
	s.Terraform("apply", "-auto-approve")
	s.Write("new.tf", object("new"))
	s.applyWithoutSaving()
	return s
}

// files returns the contents of every file under dir.
func files(t *testing.T, dir string) map[string]string {
	contents := map[string]string{}
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			contents[path] = string(must(os.ReadFile(path))(t))
		}
		return err
	}))
	return contents
}

type unauditableStore struct{ store.Store }

var errNoAudit = fmt.Errorf("the audit trail is read-only: %w", fs.ErrPermission)

// Put lets only the entry for preserving through, so that it is the decision that fails.
func (s unauditableStore) Put(ctx context.Context, key string, value []byte, expected store.Version) (store.Version, error) {
	if strings.HasPrefix(key, "audit/") && !strings.Contains(string(value), "recover_preserve") {
		return store.Absent, errNoAudit
	}
	return s.Store.Put(ctx, key, value, expected)
}

func TestNothingChangesWithoutEvidenceAndAudit(t *testing.T) {
	testlab.Once(t, "it runs many commands, and tests a decision of our own")
	t.Parallel()
	s := siteWithWorkForEachStep(t)
	writes := len(s.backend.Versions())
	noRoom := filepath.Join(t.TempDir(), "evidence")
	check(t, os.Symlink("missing/target", noRoom))
	unaudited := recovery.Options{By: "on-call", EvidenceDir: t.TempDir()}
	unaudited.Runner.Store = unauditableStore{s.store}

	for name, change := range changes {
		if err := change(t.Context(), s.reconciler(recovery.Options{By: "on-call", EvidenceDir: noRoom})); err == nil ||
			!strings.Contains(err.Error(), "preserving the evidence") {
			t.Errorf("%s without room for evidence: %v", name, err)
		}
		expectError(t, change(t.Context(), s.reconciler(unaudited)), errNoAudit, "nothing was changed")
	}
	expect(t, "the number of writes", len(s.backend.Versions()), writes)
	expectText(t, must(s.reconciler(unaudited).Report(t.Context()))(t).Text(), "not in the audit trail")
}

func TestDryRunsChangeNothing(t *testing.T) {
	testlab.Once(t, "it runs many commands, and tests a decision of our own")
	t.Parallel()
	s := siteWithWorkForEachStep(t)
	r := s.reconciler(recovery.Options{By: "on-call", DryRun: true})
	unchanged := func(steps func()) {
		t.Helper()
		records, writes := files(t, s.store.Path()), len(s.backend.Versions())
		steps()
		expect(t, "the store", files(t, s.store.Path()), records)
		expect(t, "the number of writes", len(s.backend.Versions()), writes)
	}
	unchanged(func() {
		for _, change := range changes {
			check(t, change(t.Context(), r))
		}
		expect(t, "the files to preserve", len(must(r.Preserve(t.Context()))(t).Files), 3)
		must(r.Report(t.Context()))(t)
		expectError(t, errorOf(r.Verify(t.Context(), nil)), recovery.ErrUnreconciled)
	})
	must(s.reconciler(recovery.Options{}).Push(t.Context()))(t)
	unchanged(func() { expect(t, "the holds to lift", len(must(r.Verify(t.Context(), nil))(t).Lifted), 1) })
}

func TestSecretsStayInTheEvidence(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	t.Parallel()
	s := siteWithWorkForEachStep(t)
	var output testlab.Buffer
	opts := recovery.Options{Logs: []string{s.saveLog("password = " + secret + "\nNo changes. Your infrastructure matches the configuration.\n")}}
	opts.Runner.Output = &output
	r := s.reconciler(opts)
	report := must(r.Report(t.Context()))(t)
	must(r.Adopt(t.Context(), nil))(t)

	shared := files(t, s.store.Path())
	maps.DeleteFunc(shared, func(path, _ string) bool { return strings.HasPrefix(path, filepath.Join(s.store.Path(), "secrets")) })
	if text := fmt.Sprintf("%v %+v %s %s", shared, report, report.Markdown(), &output); strings.Contains(text, secret) {
		t.Errorf("the secret is in:\n%s", text)
	}
	expectText(t, fmt.Sprint(files(t, filepath.Join(s.store.Path(), "secrets", "evidence"))), secret)
}

func TestNothingChangesWithLockingOff(t *testing.T) {
	t.Parallel()
	s := newSite(t, object("new"))
	s.Write("backend.tf", fmt.Sprintf("terraform {\n  backend \"http\" { address = %q }\n}\nlocals { cloud = \"\" }", s.backend.URL()))
	s.Terraform("init", "-reconfigure")
	s.crash(created("new", "n1"), ledger.Entry{Step: ledger.Started, Address: "terraform_data.old", Action: "create"})
	r := s.reconciler(recovery.Options{By: "on-call"})
	for _, change := range changes {
		expectError(t, change(t.Context(), r), statelock.ErrLockingOff)
	}
	expectRows(t, r, "new orphan adopt", "old unfinished check")
}

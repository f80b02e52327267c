package recovery_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/recovery"
)

// askedAbout is a verifier that notes the IDs in its queries.
type askedAbout chan string

func (a askedAbout) Check(_ context.Context, q recovery.Query) (recovery.Finding, error) {
	a <- q.ID
	return recovery.Finding{Exists: recovery.Unknown}, nil
}

func TestRecordsMaskSecretsAndStillTellObjectsApart(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	t.Parallel()
	s := newSite(t)
	s.crash()
	log := s.saveLog(fmt.Sprintf("aws_user.a: Creation complete after 1s [id=a:%[1]s]\naws_user.b[%[1]q]: Creation complete after 1s [id=b:%[1]s]\n", secret))
	// Each step is on a machine of its own, and only the first is told the secret.
	first := recovery.Options{By: "on-call", Logs: []string{log}, EvidenceDir: t.TempDir()}
	first.Runner.Env = map[string]string{"DB_PASSWORD": secret}
	must(s.reconciler(first).ForgetAll(t.Context(), []recovery.ForgetRequest{{Address: "aws_user.a", Attestation: secret + " no longer signs in"}}))(t)
	later := func() (report *recovery.Report, ids string) {
		asked := make(askedAbout, 10)
		report = must(s.reconciler(recovery.Options{Verifier: asked, EvidenceDir: t.TempDir()}).Report(t.Context()))(t)
		close(asked)
		for id := range asked {
			ids += id + " "
		}
		return report, ids
	}
	expectNoSecretIn := func(dir string) {
		t.Helper()
		if text := fmt.Sprint(files(t, dir)); strings.Contains(text, secret) {
			t.Fatalf("the secret is in:\n%.3000s", text)
		}
	}
	expectNoSecretIn(filepath.Join(s.store.Path(), "recovery"))

	report, ids := later()
	expect(t, "the objects", rows(report), []string{"aws_user.a removed none", `aws_user.b["(redacted)"] orphan adopt`})
	expectText(t, ids, "b:"+secret)

	// Where the exact texts are out of reach, no verifier gets a mask to look for.
	names, aside := filepath.Join(s.store.Path(), "secrets"), filepath.Join(t.TempDir(), "aside")
	check(t, os.Rename(names, aside))
	if report, ids := later(); strings.TrimSpace(ids) != "" || len(report.Objects) != 2 {
		t.Errorf("it asked about %q, and reported %v", ids, rows(report))
	}
	check(t, os.Rename(aside, names))

	last := s.reconciler(recovery.Options{By: "on-call", EvidenceDir: t.TempDir()})
	must(last.ForgetAll(t.Context(), []recovery.ForgetRequest{{Address: fmt.Sprintf("aws_user.b[%q]", secret), Attestation: "gone"}}))(t)
	must(last.Verify(t.Context(), nil))(t)
	s.Write("new.tf", object("new"))
	must(s.runner().Run(t.Context(), nil))(t) // which closes the dead run's record
	expectNoSecretIn(s.store.Path())
}

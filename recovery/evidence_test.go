package recovery_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/store"
)

func TestEvidenceIsPrivateAndChecked(t *testing.T) {
	t.Parallel()
	s := siteWithWorkForEachStep(t)
	r := s.reconciler(recovery.Options{EvidenceDir: filepath.Join(t.TempDir(), "new"), Logs: []string{s.saveLog("No changes. All is well.\n")}})
	evidence := must(r.Preserve(t.Context()))(t)
	dir := filepath.Dir(evidence.Manifest)

	var kinds []recovery.EvidenceKind
	for _, file := range evidence.Files {
		kinds = append(kinds, file.Kind)
		path := filepath.Join(dir, file.Name)
		expect(t, "the digest of "+file.Name, fmt.Sprintf("%x", sha256.Sum256(must(os.ReadFile(path))(t))), file.SHA256)
		if runtime.GOOS != "windows" {
			expect(t, "the modes", []fs.FileMode{must(os.Stat(dir))(t).Mode().Perm(), must(os.Stat(path))(t).Mode()}, []fs.FileMode{0o700, 0o600})
		}
	}
	expect(t, "the kinds", kinds, []recovery.EvidenceKind{recovery.CurrentState, recovery.ErroredState, recovery.Log, recovery.Journal})

	// Once it is overwritten, the preserved state is the only trace of "old".
	s.backend.SetState([]byte(`{"version": 4, "terraform_version": "1.5.0", "serial": 5, "lineage": "other"}`))
	expect(t, "the number of versions", len(must(r.Report(t.Context()))(t).Versions), 3)
	check(t, os.WriteFile(filepath.Join(dir, evidence.Files[0].Name), []byte("{}"), 0o600))
	expectText(t, fmt.Sprint(must(r.Report(t.Context()))(t).Doubts), "does not match its digest")

	newer := bytes.Replace(must(os.ReadFile(evidence.Manifest))(t), []byte(`"format":1`), []byte(`"format":2`), 1)
	check(t, os.WriteFile(evidence.Manifest, newer, 0o600))
	expectError(t, errorOf(r.Report(t.Context())), store.ErrNewerFormat)
}

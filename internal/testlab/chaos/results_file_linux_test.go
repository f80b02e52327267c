package chaos

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestABatchGoesOnFromAFileThatACrashCutShort(t *testing.T) {
	path := filepath.Join(t.TempDir(), "results")
	must(t, os.WriteFile(path, []byte(`{"seed":1,"broken":"why","facts":["`+incidentFact+`","`+personFact+`"]}`+"\n"+`{"seed":2,"fa`), 0o600))
	must(t, loadResults(t, path).add(result{Seed: 3, Facts: []string{incidentFact}}, nil))

	results := loadResults(t, path)
	if _, kept := results.bySeed[3]; !kept || len(results.bySeed) != 2 || !slices.Equal(results.broken(), []uint64{1}) {
		t.Errorf("the file holds %v", results.bySeed)
	}
	if got := results.summary(); !strings.Contains(got, "| Incidents that needed a person | 1 of 2 (50%) |") {
		t.Errorf("the summary is:\n%s", got)
	}
}

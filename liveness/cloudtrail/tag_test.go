package cloudtrail

import (
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/liveness"
)

func TestARunsTagSurvivesAnOlderProvider(t *testing.T) {
	outer, id := record.NewID(), record.NewID()
	hyphenated := strings.NewReplacer("/", "-", " ", "-")
	for appended, want := range map[string]string{
		liveness.UserAgent(id): id,
		"team/1 " + liveness.UserAgent(id) + " HashiCorp-terraform-exec/0.26.0": id,
		liveness.UserAgent(outer) + " " + liveness.UserAgent(id):                id,
		"other/" + id: "",
	} {
		for _, sent := range []string{appended, hyphenated.Replace(appended)} {
			if got := runID("[terraform-provider-aws/5.31.0 " + sent + "]"); got != want {
				t.Errorf("the run in %q is %q, want %q", sent, got, want)
			}
		}
	}
}

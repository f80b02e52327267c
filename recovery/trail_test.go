package recovery

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
)

func TestCallsFindTheirWritersAndObjects(t *testing.T) {
	r := &Report{Writers: []Writer{{Name: evidence.RunName("1")}}, Objects: []Object{{Address: "t.role", ID: "deploy"}, {Address: "t.db"}}}
	own := liveness.Call{Name: "CreateRole", RunID: "1", Resources: []string{"deploy", "arn:aws:iam::1:role/deploy"}}
	stray := liveness.Call{Name: "CreateDBInstance", User: "laptop", Resources: []string{"db-2"}}
	failed := liveness.Call{Name: "CreateBucket", User: "laptop", Failed: true, Resources: []string{"taken"}}
	r.addCalls([]liveness.Call{own, stray, failed})

	got := [][]liveness.Call{r.Writers[0].Calls, r.Writers[1].Calls, r.Objects[0].Calls, r.Objects[1].Calls, r.Unexplained}
	if diff := cmp.Diff([][]liveness.Call{{own}, {stray, failed}, {own}, nil, {stray}}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if text := r.Text(); !strings.Contains(text, "Cloud calls of cloud user laptop") || !strings.Contains(text, "CreateBucket (failed)") {
		t.Errorf("the text lacks the calls:\n%s", text)
	}
}

package inventory

import (
	"strings"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfstate/statetest"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
)

// killedRun is the evidence of a tfsafe run that died with this journal. The configuration
// declares "plain", and "scripted", which has a provisioner.
func killedRun(resourceType, journal string, now *evidence.Copy) *evidence.Evidence {
	entries := logOf(journal).Entries
	for i := range entries {
		entries[i].Address = resourceType + strings.TrimPrefix(entries[i].Address, "t")
	}
	return &evidence.Evidence{
		Current:      now,
		Runs:         []evidence.Apply{{Run: ledger.Attempt{Run: liveness.Run{ID: "1", Started: time.Now()}}, Journal: entries}},
		Provisioners: map[string]bool{resourceType + ".plain": false, resourceType + ".scripted": true},
	}
}

func TestBeingInStateDoesNotFinishACreate(t *testing.T) {
	for _, test := range []struct{ journal, now, want string }{
		{"started create scripted; provisioning - scripted; completed create scripted=1", "scripted=1", "scripted=1 managed"},
		{"started create plain", "plain=1", "plain=1 managed"},
		{"planned create plain", "plain=1", "plain=1 managed"},
		{"planned create plain", "plain=", "plain= managed"},
		{"planned create plain", "plain=1!", "plain=1 tainted"},
		{"planned create scripted", "scripted=1", "scripted=1 unfinished"},
		{"planned create scripted", "scripted=", "scripted= unfinished"},
		{"started create undeclared", "undeclared=1", "undeclared=1 unfinished"},
		{"started create plain; provisioning - plain", "plain=1", "plain=1 unfinished"},
		{"started create scripted; provisioning - scripted", "scripted=1!", "scripted=1 tainted"},
		{"started create scripted; provisioning - scripted", "", "scripted= orphan"},
		{"started create scripted; provisioning - scripted; errored create scripted", "", "scripted= orphan"},
		{"started delete scripted=1; provisioning - scripted", "scripted=1", "scripted=1 unfinished"},
		{"planned replace plain", "plain=1", "plain= may_have_started, plain=1 may_have_started"},
		{"started delete plain=1; completed delete plain; started create plain", "plain=2", "plain=1 removed, plain=2 managed"},
	} {
		t.Run(test.journal+" and "+test.now, func(t *testing.T) {
			expectConditions(t, Of(killedRun("t", test.journal, stateOf(test.now))), test.want)
		})
	}
}

func TestExistingDoesNotFinishAProvisioner(t *testing.T) {
	v := Of(killedRun("t", "started create scripted", stateOf("scripted=1")))
	v.Learn(v.Objects(), []Finding{{Exists: Present}})
	expectConditions(t, v, "scripted=1 unfinished")
}

func TestAnotherWritersEntryIsNotTheRuns(t *testing.T) {
	ev := killedRun("t", "started create plain", stateOf("plain=2"))
	ev.Holds = []ledger.Hold{{Cause: ledger.LockLost}}
	expectConditions(t, Of(ev), "plain= unfinished, plain=2 managed")

	ev.Holds = nil
	ev.Copies = []*evidence.Copy{{Kind: evidence.BucketVersion, File: statetest.Parse(t, 2, "plain=2"), Time: time.Now().Add(time.Hour)}}
	expectConditions(t, Of(ev), "plain= unfinished, plain=2 managed")
}

func TestLeavesNothing(t *testing.T) {
	for _, test := range []struct {
		resourceType, journal, before string
		want                          bool
	}{
		{"random_password", "planned create plain", "", true},
		{"random_password", "completed create plain=none", "", true},
		{"random_password", "completed create plain=none", "random_password.plain=none", false},
		{"random_password", "started update plain=none", "", false},
		{"aws_instance", "planned create plain", "", false},
		{"terraform_data", "planned create scripted", "", false},
		{"terraform_data", "planned create undeclared", "", false},
		{"terraform_data", "started create plain; provisioning - plain", "", false},
	} {
		ev := killedRun(test.resourceType, test.journal, stateOf(""))
		ev.Copies = []*evidence.Copy{{File: statetest.Parse(t, 1, test.before), Data: []byte("{}")}}
		if objects := Of(ev).Objects(); len(objects) != 1 || objects[0].LeavesNothing() != test.want {
			t.Errorf("%+v: got %+v", test, objects[0])
		}
	}
}

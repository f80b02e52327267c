package lockers

import (
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/statelock"
)

func TestOnlyACommandThatCouldHoldALockCounts(t *testing.T) {
	for _, c := range []struct {
		line      string
		operation statelock.Operation
		want      bool
	}{
		{"fmt -", "state-rm", false},
		{"fmt -", "something new", false},
		{"console", "state-rm", false},
		{"apply", "state-rm", false},
		{"state mv a b", "state-rm", false},
		{"-chdir=x state rm apply", "state-rm", true},
		{"state rm apply", statelock.OperationApply, false},
		{"/usr/bin/terraform destroy", statelock.OperationApply, true},
		{"workspace delete blue", "state-replace-provider", true},
		{"output", "init", true},
		{"something-new", "something new", true},
	} {
		if got := CouldTake(Command(strings.Fields(c.line)), c.operation); got != c.want {
			t.Errorf("%q could take %q: got %v", c.line, c.operation, got)
		}
	}
}

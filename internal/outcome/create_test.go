package outcome_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfcli"
)

const vpc = `aws_vpc.a["k"]`

// failedCreate judges an apply whose one create fails with these errors, and leaves no entry.
func failedCreate(planned string, errors ...string) outcome.Write {
	lines := []string{
		version, strings.Replace(hook("planned_change", planned), "hook", "change", 1), hook("apply_start", "create"), hook("apply_errored", "create"),
	}
	for _, text := range errors {
		lines = append(lines, failure(vpc, text))
	}
	return fold(lines...).Apply(outcome.Facts{Exit: tfcli.Exit{Code: 1, Direct: true}})
}

// testdata/creates/README.md describes the two sets.
func TestErrorsOfFailedCreates(t *testing.T) {
	for _, set := range []string{"tuning", "heldout"} {
		t.Run(set, func(t *testing.T) {
			data, err := os.ReadFile("testdata/creates/" + set + ".txt")
			if err != nil {
				t.Fatal(err)
			}
			total, held := map[string]int{}, map[string]int{}
			for line := range strings.Lines(string(data)) {
				fields := strings.SplitN(strings.TrimSpace(line), " ", 3)
				label := fields[0]
				got := failedCreate("create", strings.NewReplacer(`\n`, "\n", `\t`, "\t").Replace(fields[2]))
				total[label]++
				if len(got.Holds) > 0 {
					held[label]++
				}
				switch {
				case label == "maybe" && len(got.Holds) == 0:
					t.Errorf("no hold: %s", line)
				case (label == "exists") != slices.Equal(got.AlreadyExists, []string{vpc}):
					t.Errorf("already exists is %q: %s", got.AlreadyExists, line)
				case label != "maybe" && len(got.Holds) > 0:
					t.Logf("a needless hold: %s", line)
				}
			}
			t.Logf("held %v of %v", held, total)
			if held["refused"]*10 >= total["refused"] {
				t.Errorf("%d of %d refusals place a hold", held["refused"], total["refused"])
			}
		})
	}
}

func TestOneDoubtfulErrorOutweighsARefusal(t *testing.T) {
	for _, errors := range [][]string{{"403 Forbidden", "EOF"}, {"EOF", "it already exists"}} {
		if got := failedCreate("create", errors...); got.Kind != outcome.Unknown || got.AlreadyExists != nil {
			t.Errorf("%q: %+v", errors, got)
		}
	}
}

func TestAReplacementThatMeetsItsOwnOldObjectIsNotToBeAdopted(t *testing.T) {
	if got := failedCreate("replace", "it already exists"); got.Kind != outcome.Failed || got.AlreadyExists != nil {
		t.Errorf("%+v", got)
	}
}

func TestAFailedActionIsNoLongerInFlight(t *testing.T) {
	if !fold(version, hook("action_start", "")).InFlightSince(1) || fold(version, hook("action_start", ""), hook("action_errored", "")).InFlightSince(1) {
		t.Error("action_errored does not end an action")
	}
}

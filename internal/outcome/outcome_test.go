package outcome_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// A capture is one command's stream, from testdata/record.sh.
type capture struct {
	binary, name string
	code         int
	lines        []string
}

func captures(t *testing.T, pattern string) (all []capture) {
	t.Helper()
	paths, _ := filepath.Glob("testdata/*/" + pattern + ".*.jsonl")
	for _, path := range paths {
		data, readErr := os.ReadFile(path)
		parts := strings.Split(filepath.Base(path), ".")
		code, err := strconv.Atoi(parts[1])
		if err != nil || readErr != nil {
			t.Fatal(err, readErr)
		}
		all = append(all, capture{filepath.Base(filepath.Dir(path)), parts[0], code, slices.Collect(strings.Lines(string(data)))})
	}
	if len(all) == 0 {
		t.Fatalf("nothing was captured for %s", pattern)
	}
	return all
}

func fold(lines ...string) *outcome.Fold {
	var f outcome.Fold
	for _, line := range lines {
		f.Add(new(tfmsg.Parse([]byte(line), nil)))
	}
	return &f
}

// exits are how the command may seem to have ended: truly, and behind a wrapper that always exits 0.
func (c capture) exits() []tfcli.Exit {
	return []tfcli.Exit{{Code: c.code, Direct: true}, {Code: 0}}
}

func change(name string, action tfmsg.Action) outcome.Change {
	return outcome.Change{Address: "terraform_data." + name, Action: action}
}

func TestCapturedPlans(t *testing.T) {
	moved := change("new", "move")
	moved.PreviousAddress = "terraform_data.old"
	for name, want := range map[string]outcome.Plan{
		"plan-empty":  {Planned: true},
		"plan-output": {Planned: true, HasChanges: true},
		"plan-forget": {Planned: true, HasChanges: true, Changes: []outcome.Change{change("created", "forget")}},
		"plan-action": {Planned: true, HasChanges: true, Changes: []outcome.Change{change("a", "create"), {Address: "action.local_command.hello", Action: "invoke"}}},
		"plan-failed": {},
		"plan-mixed": {Planned: true, HasChanges: true, Changes: []outcome.Change{
			change("created", "create"), change("deleted", "delete"), change("imported", "import"), moved, change("replaced", "replace"), change("updated", "update"),
		}},
	} {
		for _, c := range captures(t, name) {
			for _, exit := range c.exits() {
				inAnyOrder := cmpopts.SortSlices(func(a, b outcome.Change) bool { return a.Address < b.Address })
				got := fold(c.lines...).Plan(exit, false)
				if diff := cmp.Diff(want, got, inAnyOrder, cmpopts.IgnoreFields(got, "Ending", "Drift")); diff != "" || got.Abrupt {
					t.Errorf("%s on %s, exit %d: abrupt is %v\n%s", name, c.binary, exit.Code, got.Abrupt, diff)
				}
			}
		}
	}
}

func TestCapturedApplies(t *testing.T) {
	for name, want := range map[string]outcome.Kind{
		"apply-mixed":           outcome.Applied,
		"apply-forget":          outcome.Applied,
		"apply-action":          outcome.Applied,
		"apply-stale":           outcome.NeverStarted,
		"apply-refused":         outcome.Failed,
		"apply-interrupted":     outcome.Interrupted,
		"apply-provider-killed": outcome.Unknown,
	} {
		for _, c := range captures(t, name) {
			for _, exit := range c.exits() {
				got := fold(c.lines...).Apply(outcome.Facts{Exit: exit, HasChanges: true})
				if got.Kind != want || (len(got.Holds) > 0) != (want == outcome.Unknown) || got.MayLeaveLock() {
					t.Errorf("%s on %s, exit %d: %+v", name, c.binary, exit.Code, got)
				}
			}
		}
	}
}

func TestAnExitCodeCanOnlyMakeAnOutcomeWorse(t *testing.T) {
	for _, c := range captures(t, "apply-mixed") {
		if got := fold(c.lines...).Apply(outcome.Facts{Exit: tfcli.Exit{Code: 3}, HasChanges: true}); got.Kind != outcome.Failed {
			t.Errorf("%s: %+v", c.binary, got)
		}
	}
	for _, c := range captures(t, "plan-empty") {
		if f := fold(c.lines...); f.Plan(tfcli.Exit{Code: 137}, false).Planned || !f.Plan(tfcli.Exit{Code: 2}, false).HasChanges {
			t.Errorf("%s: an empty plan outweighed its exit code", c.binary)
		}
	}
}

const version = `{"@message":"Terraform","type":"version"}`

func hook(kind, action string) string {
	return fmt.Sprintf(`{"@message":"","type":%q,"hook":{"resource":{"addr":"aws_vpc.a[\"k\"]"},"action":%q}}`, kind, action)
}

func failure(address, summary string) string {
	return fmt.Sprintf(`{"@message":"","type":"diagnostic","diagnostic":{"severity":"error","summary":%q,"address":%q}}`, summary, address)
}

func TestACreateNeedsAnEntryOrADefiniteRefusal(t *testing.T) {
	const address = `aws_vpc.a["k"]`
	state := func(instances string) []byte {
		return []byte(`{"version":4,"resources":[{"mode":"managed","type":"aws_vpc","name":"a","instances":[` + instances + `]}]}`)
	}
	tainted := `{"index_key":"k","status":"tainted"}`
	const cutOff = "creating EC2 VPC: operation error EC2: CreateVpc, https response error StatusCode: 0, RequestID: , canceled, context canceled"
	for name, c := range map[string]struct {
		planned, summary string
		state            []byte
		want             outcome.Kind
	}{
		"refused":                   {"create", "StatusCode: 400, api error VpcLimitExceeded", nil, outcome.Failed},
		"never reached the server":  {"create", "dial tcp 127.0.0.1:1: connect: connection refused", nil, outcome.Failed},
		"cancelled":                 {"create", cutOff, state(""), outcome.Unknown},
		"the reply was lost":        {"create", "read: connection reset by peer", state(""), outcome.Unknown},
		"the gateway gave up":       {"create", "googleapi: Error 504: no reply", state(""), outcome.Unknown},
		"cancelled, and tainted":    {"create", cutOff, state(tainted), outcome.Failed},
		"timed out, and tainted":    {"create", "timeout while waiting for state to become 'available'", state(tainted), outcome.Failed},
		"state cannot be read":      {"create", cutOff, nil, outcome.Unknown},
		"another instance":          {"create", cutOff, state(`{"index_key":"other","status":"tainted"}`), outcome.Unknown},
		"only the old one is there": {"replace", cutOff, state(tainted), outcome.Unknown},
		"the old one is deposed":    {"replace", cutOff, state(tainted + `,{"index_key":"k","deposed":"1"}`), outcome.Failed},
	} {
		planned := strings.Replace(hook("planned_change", c.planned), "hook", "change", 1)
		f := fold(version, planned, hook("apply_start", "create"), hook("apply_errored", "create"), failure(address, c.summary))
		if got := f.Apply(outcome.Facts{Exit: tfcli.Exit{Code: 1, Direct: true}, State: c.state}); got.Kind != c.want {
			t.Errorf("%s: %+v", name, got)
		}
	}

	halted := fold(version, hook("apply_start", "create"), `{"@message":"Interrupt received.","type":"log"}`, failure("", "execution halted"))
	if got := halted.Apply(outcome.Facts{Exit: tfcli.Exit{Code: 1, Direct: true}}); got.Kind != outcome.Interrupted {
		t.Errorf("a create that was halted before its request: %+v", got)
	}
}

// OpenTofu 1.12 has no word for a forget that is followed by a create.
func TestAChangeWithoutAWordDoesNotAddUp(t *testing.T) {
	f := fold(version, strings.Replace(hook("planned_change", "noop"), "hook", "change", 1),
		`{"@message":"","type":"change_summary","changes":{"add":1,"forget":1,"operation":"plan"}}`)
	if got := f.Plan(tfcli.Exit{Code: 2, Direct: true}, false); got.Planned || !got.Miscounted {
		t.Errorf("%+v", got)
	}
}

// Terraform 1.16 and OpenTofu 1.12 do this for `lifecycle { destroy = false }`. These lines are not captures.
func TestAMiscountIsSettledByThePlanItself(t *testing.T) {
	const address = `aws_vpc.a["k"]`
	replaced := &tfjson.ResourceChange{Address: address, Mode: "managed", Change: &tfjson.Change{Actions: tfjson.Actions{"forget", "create"}}}
	unlisted := &tfjson.ResourceChange{Address: "aws_vpc.b", Mode: "managed", Change: &tfjson.Change{Actions: tfjson.Actions{"delete"}}}
	same := func(address string) string { return address }
	for _, word := range []string{"noop", "replace"} {
		miscounted := fold(version, strings.Replace(hook("planned_change", word), "hook", "change", 1),
			`{"@message":"","type":"change_summary","changes":{"add":1,"operation":"plan"}}`).Plan(tfcli.Exit{Code: 2, Direct: true}, false)
		got := miscounted.Recount(&tfjson.Plan{ResourceChanges: []*tfjson.ResourceChange{replaced}}, same)
		if want := []outcome.Change{{Address: address, Action: "forget"}, {Address: address, Action: "create"}}; !got.Planned || !slices.Equal(got.Changes, want) {
			t.Errorf("listed as %s: %+v", word, got)
		}
		if got := miscounted.Recount(&tfjson.Plan{ResourceChanges: []*tfjson.ResourceChange{replaced, unlisted}}, same); got.Planned {
			t.Errorf("a change is missing from the output: %+v", got)
		}
	}
}

func TestOnlyAnUpdateMayBeSkipped(t *testing.T) {
	const summary = `{"@message":"","type":"change_summary","changes":{"add":1,"operation":"apply"}}`
	f := fold(version, hook("apply_start", "create"), hook("apply_complete", "create"), summary)
	for skipped, want := range map[tfmsg.Action]outcome.Kind{"update": outcome.Applied, "delete": outcome.Unknown, "create": outcome.Unknown} {
		planned := []outcome.Change{{Address: `aws_vpc.a["k"]`, Action: "create"}, {Address: "aws_vpc.b", Action: skipped}}
		if got := f.Apply(outcome.Facts{Exit: tfcli.Exit{Direct: true}, HasChanges: true, Changes: planned}); got.Kind != want {
			t.Errorf("a skipped %s: %+v", skipped, got)
		}
	}
}

func TestOnlyTheBinaryItselfCanStartNothingInSilence(t *testing.T) {
	for direct, want := range map[bool]outcome.Kind{true: outcome.NeverStarted, false: outcome.Unknown} {
		for _, f := range []*outcome.Fold{fold(), fold(version)} {
			if got := f.Apply(outcome.Facts{Exit: tfcli.Exit{Code: -1, Direct: direct}}); got.Kind != want {
				t.Errorf("direct %v: %+v", direct, got)
			}
		}
	}
}

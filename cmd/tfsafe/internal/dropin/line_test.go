package dropin

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/ledger/record/recordtest"
)

func TestWhichLinesAreGuarded(t *testing.T) {
	for text, want := range map[string]bool{
		"plan": true, "-chdir=x apply p": true, "destroy": true, "force-unlock x": true, "refresh": true, "import a b": true, "taint a": true,
		"untaint a": true, "state push x": true, "state replace-provider a b": true, "workspace delete x": true, "env delete x": true,
		" apply": true, "-no-color apply": true, "state rm a": true, "state rm -dry-run=false a": true, "state rm a -dry-run": true,
		"state rm -backup -dry-run a": true, "state mv -dry-run -dry-run=0 a b": true, "apply -- -help": true, "state remove a": true, "state move a b": true,
		"workspace new -state=f x": true, "workspace new x": false,

		"": false, "-version": false, "-help apply": false, "apply -help": false, "state": false, "state pull": false, "state -help": false,
		"state ls": false, "state rm -dry-run a": false,
		"output -json": false, "workspace select apply": false, "fmt apply": false, "init -migrate-state": false, "-chdir=apply show": false,
	} {
		if got := parseLine(strings.Split(text, " "), func(string) string { return "" }).guard() != nil; got != want {
			t.Errorf("%q: guarded is %v", text, got)
		}
	}
}

func TestWhichNamesAreTerraforms(t *testing.T) {
	for text, want := range map[string]bool{
		"/bin/terraform": true, "tofu.exe plan": true, "terraform1.9.8": true, "tfsafe tf": true, "tfsafe": false, "tfsafe plan tf": false, "terraform-safe": false,
	} {
		if got := Recognise(strings.Fields(text)) != nil; got != want {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestInheritedFlagsComeBeforeTypedOnes(t *testing.T) {
	env := map[string]string{"TF_CLI_ARGS_state_mv": "-backup 'a b' -lock-timeout=1s", "TF_CLI_ARGS": "--lock=0", "TF_CLI_ARGS_plan": "-destroy"}
	line := parseLine(strings.Fields("-chdir=d state mv -backup=c x y -no-color"), func(name string) string { return env[name] })
	if got, want := fmt.Sprint(line.flags), "[-backup=a b -lock-timeout=1s -lock=0 -backup=c -no-color]"; got != want {
		t.Errorf("got %s", got)
	}
	attached := (&command{line: line, view: &view{}}).attached()
	if got, want := fmt.Sprint(attached.Flags, attached.Operands), "[-chdir=d state mv -backup=c -no-color -lock=true] [x y]"; got != want {
		t.Errorf("got %s", got)
	}
}

func TestTheNoteOfInputsOpensWhole(t *testing.T) {
	recordtest.OpensWhole(t, overriddenFormat, "testdata/overridden-inputs*.json")
}

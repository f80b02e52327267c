package safeapply

import (
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/tfcli"
)

func TestTheDiffIsOfThePlanAsItEnded(t *testing.T) {
	t.Parallel()
	stack := testlab.NewStack(t, "")
	for _, name := range []string{"early", "final"} {
		stack.Write("main.tf", `resource "terraform_data" "`+name+`" {}`)
		stack.Terraform("plan", "-out="+name)
	}
	tf, err := tfcli.New(tfcli.Config{Dir: stack.Dir, Binary: stack.Binary})
	if err != nil {
		t.Fatal(err)
	}
	var shown string
	var dir planDir
	defer dir.close()
	d := &differ{tf: tf, dir: &dir, print: func(diff string) { shown += diff }, stop: func() {}}
	defer d.close()

	d.startEarly(t.Context(), stack.Path("early"))
	err = d.show(t.Context(), []byte(stack.Read("final")), true)
	if err != nil || !strings.Contains(shown, "terraform_data.final") || strings.Contains(shown, "early") {
		t.Errorf("got %v, and the diff:\n%s", err, shown)
	}
}

package tfcli

import "testing"

func TestTheGeneralVariableWinsAsInTerraform(t *testing.T) {
	c := &CLI{env: map[string]string{"TF_CLI_ARGS": "-parallelism=2", "TF_CLI_ARGS_plan": "-parallelism=30 -refresh=false -refresh=true"}}
	if got, err := c.tuning("plan", 0); err != nil || got != (tuning{parallelism: 2, refresh: true}) {
		t.Errorf("got %+v, %v; want the last of each flag", got, err)
	}
}

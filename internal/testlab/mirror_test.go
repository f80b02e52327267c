package testlab_test

import (
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

func TestAnObjectThatWasLostCanBeImported(t *testing.T) {
	block, env := testlab.ObjectProvider(t, "random", "time")
	s := testlab.NewStack(t, block+`
resource "random_id" "a" { byte_length = 1 }
resource "time_static" "a" {}
resource "lab_object" "a" {
  name       = "a"
  fail_after = "lost"
}`)
	s.Env = []string{"CHECKPOINT_DISABLE=1"}
	for name, value := range env {
		s.Env = append(s.Env, name+"="+value)
	}
	apply := s.Init().Start("apply", "-auto-approve")
	code := apply.Wait(t)
	ids := testlab.Objects(t, env)["a"]
	if code != 1 || len(ids) != 1 {
		t.Fatalf("exit %d, with objects %v:\n%s", code, ids, apply.Output())
	}
	s.Terraform("import", "lab_object.a", ids[0])
	s.Terraform("plan", "-detailed-exitcode")
}

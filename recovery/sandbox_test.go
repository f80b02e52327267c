package recovery_test

import (
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/tfcli"
)

// The scratch copy has the real workspace, modules and variables, and never the real state.
func TestRefreshLeavesALocalStateAlone(t *testing.T) {
	t.Parallel()
	stack := testlab.NewStack(t, `variable "name" {}
module "m" {
  source = "./m"
  keys   = ["${terraform.workspace}-${var.name}"]
}`)
	stack.Write("m/main.tf", `variable "keys" {}`+"\n"+`resource "terraform_data" "x" { for_each = toset(var.keys) }`)
	stack.Init().Terraform("workspace", "new", "prod")
	stack.Terraform("apply", "-auto-approve", "-var=name=a")
	const path = "terraform.tfstate.d/prod/terraform.tfstate"
	old := stack.Read(path)
	stack.Terraform("apply", "-auto-approve", "-var=name=b")
	stack.Terraform("workspace", "select", "default")
	current := stack.Read(path)

	tf := must(tfcli.New(tfcli.Config{Dir: stack.Dir, Binary: stack.Binary, Workspace: "prod",
		Variables: tfcli.Variables{Values: map[string]string{"name": "a"}}}))(t)
	expect(t, "what was found", must(tf.Refresh(t.Context(), []byte(old)))(t), map[string]bool{`module.m.terraform_data.x["prod-a"]`: true})
	expect(t, "the state", stack.Read(path), current)
}

package safeapply_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

func TestWorkspaceFromTheEnvironmentIsHonouredAndNeverSelected(t *testing.T) {
	c := newSite(t).localCheckout(resources("a"))
	c.Terraform("workspace", "new", "prod")
	c.Terraform("workspace", "select", "default")

	c.run(safeapply.Options{Env: map[string]string{"TF_WORKSPACE": "prod"}})

	wantText(t, c.Read("terraform.tfstate.d/prod/terraform.tfstate"), "terraform_data")
	if c.Has("terraform.tfstate") || c.Read(".terraform/environment") != "default" {
		t.Error("the default workspace was written, or the selection changed")
	}
}

func TestAPlanStaysInItsWorkspace(t *testing.T) {
	c := newSite(t).localCheckout(resources("a"))
	c.savedPlan(safeapply.Options{})
	c.Terraform("workspace", "new", "prod")

	_, err := c.loadAndApply(safeapply.Options{})
	wantError(t, err, safeapply.ErrOtherWorkspace)

	_, err = c.loadAndApply(safeapply.Options{Workspace: "default"})
	must(t, err)
	if got := namesIn(t, []byte(c.Read("terraform.tfstate"))); len(got) != 1 {
		t.Errorf("the default workspace holds %q", got)
	}
}

func TestARunIgnoresAWorkspaceSelectedUnderIt(t *testing.T) {
	c := newSite(t).localCheckout(resources("a"))
	c.run(safeapply.Options{Approve: func(context.Context, *safeapply.Plan) error {
		c.Terraform("workspace", "new", "prod")
		return nil
	}})
	if got := namesIn(t, []byte(c.Read("terraform.tfstate"))); len(got) != 1 {
		t.Errorf("the default workspace holds %q", got)
	}
}

// This also pins that terraform-exec's SetEnv keeps the map it is given.
func TestVariablesKeepTheirPrecedenceAndStayOffTheCommandLine(t *testing.T) {
	c := newSite(t).checkout(`
variable "env" {}
variable "file" {}
variable "given" {}
variable "list" { type = list(number) }
output "all" { value = [var.env, var.file, var.given, var.list] }`)
	c.Write("a.tfvars", "file = \"file\"\r\ngiven = \"file\"\r\n")

	result := c.run(safeapply.Options{
		Binary:   c.wrapper(`echo "$@" >>commands; exec "$REAL" "$@"`),
		Env:      map[string]string{"TF_VAR_env": "env", "TF_VAR_file": "env", "TF_VAR_given": "env"},
		VarFiles: []string{"a.tfvars"},
		Vars:     map[string]string{"given": `${not} "code" $(id)`, "list": "[1, 2]"},
	})

	if got, want := string(result.Outputs["all"]), `["env","file","${not} \"code\" $(id)",[1,2]]`; got != want {
		t.Errorf("values = %s, want %s", got, want)
	}
	wantNoText(t, c.Read("commands"), "$(id)")
}

func TestEphemeralVariablesReachTheApply(t *testing.T) {
	skipOn(t, "it has no ephemeral variables", "terraform-1.5", "terraform-1.9")
	c := newSite(t).checkout(`
variable "token" { ephemeral = true }
resource "terraform_data" "a" {
  provisioner "local-exec" { command = "echo ${var.token} >token" }
}`)
	c.savedPlan(safeapply.Options{Vars: map[string]string{"token": "for-the-plan"}})
	_, err := c.loadAndApply(safeapply.Options{Vars: map[string]string{"token": "for-the-apply"}})
	must(t, err)
	wantText(t, c.Read("token"), "for-the-apply")
	wantNoText(t, c.log.String(), "for-the")
}

func TestInheritedFlagsAreHonouredAndAnnounced(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a", "b"))
	c.run(safeapply.Options{Env: map[string]string{"TF_CLI_ARGS_plan": "-target=terraform_data.a"}})
	wantText(t, c.log.String(), "inherits -target from TF_CLI_ARGS_plan")
	s.wantState("a")
}

func TestNothingRunsWithLockingOff(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	for name, value := range map[string]string{
		"TF_CLI_ARGS":      "-lock=false; what follows is dropped, so nothing can override it",
		"TF_CLI_ARGS_plan": "-state=elsewhere",
	} {
		c.start(safeapply.Options{Env: map[string]string{name: value}}).ends("", safeapply.ErrUnsafeArgs)
	}
	unlocked := s.localCheckout(resources("a") + fmt.Sprintf("terraform {\n  backend \"http\" { address = %q }\n}", s.backend.URL()))
	unlocked.start(safeapply.Options{}).ends("", statelock.ErrLockingOff)
	s.wantState()
}

func TestBackendConfigStaysOffTheCommandLine(t *testing.T) {
	s := newSite(t)
	c := s.localCheckout(resources("a") + "terraform {\n  backend \"http\" {}\n}")
	c.Write("backend file.hcl", fmt.Sprintf("address = %q\nunlock_address = %[1]q\n", s.backend.URL()))
	r := c.runner(safeapply.Options{Binary: c.wrapper(`echo "$@" >>commands; exec "$REAL" "$@"`)})
	must(t, r.Init(t.Context(), &safeapply.InitOptions{
		BackendConfigFiles: []string{"backend file.hcl"},
		BackendConfig:      map[string]string{"lock_address": s.backend.URL(), "username": "ci", "password": `it's "hunter2" $HOME`},
	}))
	_, err := r.Run(t.Context(), nil)
	must(t, err)

	s.wantState("a")
	wantText(t, c.Read(".terraform/terraform.tfstate"), `it's \"hunter2\" $HOME`)
	wantNoText(t, c.Read("commands")+c.log.String(), "hunter2")
}

func TestInitNeverMigratesState(t *testing.T) {
	s := newSite(t)
	local, remote := s.localCheckout(resources("a")), s.checkout(resources("b"))
	for _, c := range []*checkout{local, remote} {
		c.run(safeapply.Options{})
		next := testlab.HTTPBackend(t)
		c.Write("backend.tf", next.Block())
		if err := c.plain().Init(t.Context(), nil); err == nil || next.State() != nil {
			t.Errorf("init on a changed backend: %v, and it wrote %d bytes", err, len(next.State()))
		}
	}
}

// A provisioner may run Terraform itself, which would obey any flags or workspace that it inherits.
func TestAProvisionerInheritsNothingFromTheLauncher(t *testing.T) {
	c := newSite(t).checkout(`
variable "my-name" {}
resource "terraform_data" "a" {
  provisioner "local-exec" { command = "env >environment; echo ${var.my-name} >name" }
}`)
	c.run(safeapply.Options{CleanEnv: true, Env: map[string]string{"TF_VAR_my-name": "kept", "LC_ALL": "C"}})
	wantText(t, c.Read("name"), "kept")
	wantText(t, c.Read("environment"), "LC_ALL=C\n")
	wantNoText(t, c.Read("environment"), "TF_CLI_ARGS", "TFSAFE_LAUNCH", "TF_WORKSPACE", "-json")
}

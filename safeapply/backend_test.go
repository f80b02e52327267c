package safeapply_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

const partialBackend = "terraform {\n  backend \"http\" {}\n}\n"

func (s *site) settings() map[string]string {
	return map[string]string{"address": s.backend.URL(), "lock_address": s.backend.URL(), "unlock_address": s.backend.URL()}
}

// neighbour is another state, with the same store.
func (s *site) neighbour() *site {
	other := *s
	other.backend = testlab.HTTPBackend(s.t)
	return &other
}

func TestTwoBackendsShareACheckoutAndRunSideBySide(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	staging := newSite(t)
	prod := staging.neighbour()
	provider, env := testlab.Mirrored(t, "local")
	c := staging.localCheckout(partialBackend + provider + testlab.Blocking("file") + `module "m" { source = "./m" }
variable "gate" {}
resource "terraform_data" "gated" {
  provisioner "local-exec" { command = "touch started.${var.gate}; while [ -f started.${var.gate} -a ! -f go.${var.gate} ]; do sleep 0.05; done" }
}`)
	c.Write("m/main.tf", resources("inner"))
	first := c.start(safeapply.Options{Env: env, BackendConfig: staging.settings(), Vars: map[string]string{"gate": "staging"}})
	c.AwaitStarted("staging")

	opts := safeapply.Options{Env: env, BackendConfig: prod.settings(), Vars: map[string]string{"gate": "prod"}, LockTimeout: safeapply.NoWait}
	if status, err := c.runner(opts).Status(t.Context()); err != nil || status.Locked || status.State.Location != prod.backend.URL() {
		t.Fatalf("status = %+v, %v", status, err)
	}
	c.Release("prod")
	c.run(opts)
	prod.wantState("file", "gated", "inner")
	c.Release("staging")
	first.ends(safeapply.Applied, nil)
	staging.wantState("file", "gated", "inner")
	if c.Has(".terraform/terraform.tfstate") {
		t.Error("the directory itself was pointed at a backend")
	}
}

func TestARunnerKeepsTheBackendThatItWasInitialisedFor(t *testing.T) {
	staging := newSite(t)
	prod := staging.neighbour()
	c := staging.localCheckout(partialBackend + resources("a"))
	first, second := c.plain(), c.plain()
	must(t, first.Init(t.Context(), &safeapply.InitOptions{BackendConfig: staging.settings()}))
	must(t, second.Init(t.Context(), &safeapply.InitOptions{BackendConfig: prod.settings(), Reconfigure: true}))
	_, err := first.Run(t.Context(), nil)
	must(t, err)
	staging.wantState("a")
	prod.wantState()
}

func TestChangedModulesProvidersAndSettingsInitialiseAgain(t *testing.T) {
	t.Parallel()
	for _, own := range []bool{true, false} {
		t.Run(fmt.Sprint("settings of its own: ", own), func(t *testing.T) {
			s := newSite(t)
			provider, env := testlab.Mirrored(t, "local")
			c, opts := s.localCheckout(s.backend.Block()+resources("a")), safeapply.Options{Env: env}
			if own {
				c.Write("main.tf", partialBackend+resources("a"))
				c.Write("backend.hcl", fmt.Sprintf("address = %q\nlock_address = %[1]q\nunlock_address = %[1]q\n", s.backend.URL()))
				opts.BackendConfigFiles = []string{"backend.hcl"}
			}
			r := c.runner(opts)
			for _, addition := range []string{"", `module "m" { source = "./m" }`, provider + testlab.Blocking("file")} {
				c.Write("m/main.tf", resources("inner"))
				c.Write(fmt.Sprintf("more%d.tf", len(addition)), addition)
				_, err := r.Run(t.Context(), nil)
				must(t, err)
			}
			s.wantState("a", "file", "inner")
			wantNoText(t, c.log.String(), "Error")
			if next := s.neighbour(); own {
				c.Write("backend.hcl", strings.ReplaceAll(c.Read("backend.hcl"), s.backend.URL(), next.backend.URL()))
				if state, err := r.State(t.Context()); err != nil || state.Location != next.backend.URL() {
					t.Errorf("after the file changed: %v, %v", state, err)
				}
			}
		})
	}
}

func TestAnEditedBackendBlockOrLocalStateBesideOneIsRefused(t *testing.T) {
	s := newSite(t)
	next := s.neighbour()
	block := func(at *site) string {
		return strings.Replace(at.backend.Block(), "retry_max", "username = \"ci\"\n    retry_max", 1)
	}
	edited := s.localCheckout(resources("a"))
	edited.Write("backend.tf", block(s))
	opts := safeapply.Options{BackendConfig: map[string]string{"password": "first"}}
	edited.run(opts)
	edited.Write("backend.tf", block(next))
	if _, err := edited.runner(opts).Run(t.Context(), nil); err == nil {
		t.Error("it ran with an edited block")
	}
	opts.BackendConfig["password"] = "rotated"
	for range 2 {
		edited.start(opts).ends("", safeapply.ErrBackendChanged)
	}

	local := s.localCheckout(resources("a"))
	local.run(safeapply.Options{})
	local.Write("backend.tf", partialBackend)
	if _, err := local.runner(safeapply.Options{BackendConfig: next.settings()}).Run(t.Context(), nil); err == nil {
		t.Error("it ran beside a local state")
	}
	next.wantState()
}

var creating = &safeapply.PlanOptions{CreateWorkspace: true}

func TestAChosenWorkspaceIsSetForProvisionersAndANestedInitChangesNothing(t *testing.T) {
	c := newSite(t).localCheckout(`variable "odd-name" {}
resource "terraform_data" "a" {
  input = var.odd-name
  provisioner "local-exec" {
    command = "echo \"$TF_WORKSPACE|$TF_DATA_DIR\" >seen; cd nested && env -u TF_WORKSPACE \"$BINARY\" init -reconfigure"
  }
}`)
	c.Write("nested/main.tf", c.site.backend.Block())
	r := c.runner(safeapply.Options{Workspace: "prod", Env: map[string]string{"BINARY": c.Binary, "TF_VAR_odd-name": "kept"}})
	_, err := r.Run(t.Context(), nil)
	wantError(t, err, safeapply.ErrNoWorkspace)
	_, err = r.Run(t.Context(), creating)
	must(t, err)
	wantText(t, c.Read("terraform.tfstate.d/prod/terraform.tfstate"), "kept")
	if state, err := r.State(t.Context()); err != nil || state.Backend != statelock.Local || c.Read("seen") != "prod|\n" {
		t.Errorf("the state is %v, %v, and the provisioner saw %q", state, err, c.Read("seen"))
	}
}

func TestAPendingApprovalBlocksNoOtherWorkspaceAndReadsCreateNone(t *testing.T) {
	c := newSite(t).localCheckout(resources("a"))
	_, err := c.runner(safeapply.Options{Workspace: "staging", Approve: func(ctx context.Context, _ *safeapply.Plan) error {
		_, err := c.runner(safeapply.Options{Workspace: "prod", LockTimeout: safeapply.NoWait}).Plan(ctx, creating)
		return err
	}}).Run(t.Context(), creating)
	must(t, err)
	_, err = c.runner(safeapply.Options{Workspace: "prdo"}).Drift(t.Context())
	if wantError(t, err, safeapply.ErrNoWorkspace); c.Has("terraform.tfstate.d/prdo") {
		t.Error("the workspace was created")
	}
}

func TestABackendTypeAndItsSettingsNeedNoCheckout(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	onCall, err := safeapply.New(t.TempDir(), &safeapply.Options{Backend: statelock.HTTP, BackendConfig: s.settings(), Store: s.store, Binary: "not-installed"})
	must(t, err)
	_, err = onCall.SetHold(t.Context(), safeapply.HoldRequest{By: "oncall", Reason: "incident", For: testlab.Patience})
	must(t, err)
	c.start(safeapply.Options{}).ends("", safeapply.ErrOnHold)
	_, err = onCall.Plan(t.Context(), nil)
	wantError(t, err, safeapply.ErrNoCheckout)

	typeForgotten, err := safeapply.New(t.TempDir(), &safeapply.Options{BackendConfig: s.settings(), Store: s.store, Binary: c.Binary})
	must(t, err)
	_, err = typeForgotten.Status(t.Context())
	wantError(t, err, statelock.ErrNoConfiguration)
}

func TestACleanEnvironmentKeepsOurSecretsFromTerraform(t *testing.T) {
	c := newSite(t).checkout(`resource "terraform_data" "a" {
  provisioner "local-exec" { command = "env >environment" }
}`)
	c.run(safeapply.Options{CleanEnv: true, Env: map[string]string{"GIVEN": "yes", "TF_LOG": "debug", "TF_CLI_CONFIG_FILE": os.DevNull}})
	wantText(t, c.Read("environment"), "GIVEN=yes", "PATH=", "CHECKPOINT_DISABLE=1")
	wantNoText(t, c.Read("environment"), "AWS_SECRET_ACCESS_KEY")
	wantText(t, c.log.String(), "Set TF_LOG_PATH too")
}

func TestAnApplyRefusesOtherVariablesAndLeavesThePlanUnspent(t *testing.T) {
	s := newSite(t)
	c := s.checkout(`variable "size" { type = number }
variable "zones" { type = list(string) }
variable "converted" { type = object({ set = set(string), number = number, filled = optional(bool, true) }) }
variable "defaulted" {
  default  = "yes"
  nullable = false
}
resource "terraform_data" "a" { input = [var.size, var.zones] }`)
	c.Write("a.tfvars", `zones = ["a", "b"]`)
	c.Write("same.tfvars", "converted = { set = [\"b\", \"a\", \"b\"], number = \"1.50\" }\ndefaulted = null")
	c.Write("b.tfvars", `zones = ["b", "a"]`)
	given := func(size, file string) safeapply.Options {
		return safeapply.Options{Vars: map[string]string{"size": size}, VarFiles: []string{"same.tfvars", file}}
	}
	c.savedPlan(given("1", "a.tfvars"))
	for name, opts := range map[string]safeapply.Options{"size": given("2", "a.tfvars"), "zones": given("1", "b.tfvars")} {
		_, err := c.loadAndApply(opts)
		wantError(t, err, safeapply.ErrOtherVariables)
		wantText(t, err.Error(), name)
	}
	_, err := c.loadAndApply(given("1", "a.tfvars"))
	must(t, err)
}

func TestActionBlocksAreCountedShownToPolicyAndJournalled(t *testing.T) {
	skipOn(t, "it has no action blocks", "terraform-1.5", "terraform-1.9", "tofu")
	s := newSite(t)
	provider, env := testlab.Mirrored(t, "local")
	c := s.localCheckout(s.backend.Block() + provider + `action "local_command" "restart" {
  config { command = "true" }
}`)
	env["TF_CLI_ARGS_plan"] = "-invoke=action.local_command.restart"
	c.start(safeapply.Options{Env: env, Policy: safeapply.Policy{Protected: []string{"action.*"}}}).ends("", safeapply.ErrProtected)
	result := c.run(safeapply.Options{Env: env})
	wantText(t, result.Plan.Summary.String(), "1 to invoke")
	if journal, err := c.ledger().Journal(t.Context(), result.RunID); err != nil || len(journal) != 3 || journal[2].Action != "invoke" {
		t.Errorf("journal = %+v, %v", journal, err)
	}
}

const encrypted = `variable "passphrase" { sensitive = true }
terraform {
  encryption {
    key_provider "pbkdf2" "key" {
      passphrase = var.passphrase
      iterations = 200000
    }
    method "aes_gcm" "all" { keys = key_provider.pbkdf2.key }
    state { method = method.aes_gcm.all }
    plan { method = method.aes_gcm.all }
  }
}
`

func TestEncryptedStateWorksAndIsNeverStoredDecrypted(t *testing.T) {
	skipOn(t, "it has no encryption", "terraform", "terraform-1.5", "terraform-1.9")
	s := newSite(t)
	c := s.localCheckout(s.backend.Block() + encrypted + resources("a"))
	c.Write("secret.tfvars", `passphrase = "correct horse battery staple"`)
	opts := safeapply.Options{VarFiles: []string{"secret.tfvars"}, ShowDiff: true}
	c.savedPlan(opts)
	_, err := c.loadAndApply(opts)
	must(t, err)
	wantText(t, c.log.String(), "terraform_data.a will be created")
	wantText(t, string(s.backend.State()), "encrypted_data")
	withoutInspector := opts
	withoutInspector.Inspector = noInspector
	if status, err := c.runner(withoutInspector).Status(t.Context()); err != nil || status.Locked {
		t.Errorf("status = %+v, %v", status, err)
	}

	c.Write("more.tf", testlab.Gated("b"))
	run := c.start(opts)
	bound := c.awaitBoundRunInFlight("b")
	s.backend.SetLock(foreignLock("thief", 0))
	c.Release("b")
	run.ends(safeapply.LockLost, safeapply.ErrLockLost)
	copies, err := c.ledger().Snapshots(t.Context(), bound.ID)
	must(t, err)
	for _, kept := range copies {
		wantNoText(t, string(kept.Data), "terraform_data")
	}
}

func TestInitUsesTheChosenWorkspace(t *testing.T) {
	c := newSite(t).localCheckout(resources("a") + `module "m" { source = "./m" }`)
	c.Write("m/main.tf", "")
	c.Write("terraform.tfstate.d/prod/terraform.tfstate", string(stateWith("a")))
	binary := c.wrapper(`echo "$1 in $TF_WORKSPACE" >>commands; exec "$REAL" "$@"`)
	c.start(safeapply.Options{Binary: binary, Env: map[string]string{"TF_WORKSPACE": "prod"}}).ends(safeapply.NoChanges, nil)
	wantText(t, c.Read("commands"), "init in prod")
	wantNoText(t, c.Read("commands"), "init in default")

	fresh := c.site.localCheckout(c.Read("main.tf"))
	fresh.Write("m/main.tf", "")
	fresh.run(safeapply.Options{Workspace: "new"})
	wantNoText(t, fresh.log.String(), "Error")
}

package main

import (
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/backendlab"
)

func TestWithNoUsableStoreOnlyWritesAreRefused(t *testing.T) {
	t.Parallel()
	p := newProject(t, resources("a"))
	p.store = ""
	p.tfsafe("run", "--auto-approve").exits(1).says("name a store", "TFSAFE_STORE")
	p.tfsafe("hold", "set", "--by", "on-call", "--reason", "a drill").exits(1)
	p.tfsafe("recover", "verify", "--by", "on-call").exits(1).omits("Verified")
	p.tfsafe("plan", "--out", "p.tfplan").exits(0).says("an apply would be refused")
	p.tfsafe("output").exits(0)
	p.tfsafe("status").exits(0).says("UNKNOWN", "Holds are unknown").omits("FREE", "nothing is in the way")
	p.tfsafe("apply", "p.tfplan", "--store", t.TempDir()).exits(0)
}

func TestOneStateHasOneStore(t *testing.T) {
	t.Parallel()
	testlab.Once(t, "it is about stores")
	server := backendlab.S3(t)
	p := &project{Stack: server.Stack(t, "app", resources("a")), t: t}
	p.setEnv(map[string]string{"AWS_ENDPOINT_URL_S3": server.URL})
	team, other := "s3://"+backendlab.Bucket+"/team", t.TempDir()
	p.tfsafe("run", "--auto-approve").exits(0)
	p.tfsafe("hold", "set", "--by", "on-call", "--reason", "a freeze").exits(0).omits("until")
	p.tfsafe("run", "--auto-approve", "--store", other).exits(1).says("beside the state", "store move")
	p.tfsafe("status", "--store", other).exits(0).says("Holds are unknown")

	p.tfsafe("store", "move", team, "--by", "on-call").exits(0).says("a freeze")
	p.tfsafe("store", "move", team, "--by", "on-call", "--store", team).exits(0)
	p.tfsafe("run", "--auto-approve").exits(1).says(team)
	p.tfsafe("run", "--auto-approve", "--store", team).exits(5).says("a freeze")
	p.tfsafe("hold", "lift", "--by", "someone else", "--reason", "a drill is over", "--store", team).exits(0).says("still stops applies")
	p.tfsafe("hold", "lift", "--by", "on-call", "--reason", "it is over", "--store", team).exits(0).says("Lifted")

	// Going back brings back neither the lifted hold nor the one that the move left behind.
	p.tfsafe("store", "move", "beside", "--by", "on-call", "--store", team).exits(0).omits("Hold")
	p.tfsafe("status").exits(0).says("FREE", "Deployed", "applies usually take")

	p.tfsafe("store", "move", other, "--by", "on-call").exits(0)
	p.tfsafe("store", "move", "beside", "--by", "on-call").exits(1)
	p.tfsafe("store", "move", "beside", "--by", "on-call", "--abandon").exits(0).says("abandoned")
	p.tfsafe("recover", "verify", "--by", "on-call").exits(0)
	p.tfsafe("run", "--auto-approve").exits(0)
}

func TestAMistypedWorkspaceIsNotBuilt(t *testing.T) {
	t.Parallel()
	p := &project{Stack: testlab.NewStack(t, resources("a")), t: t, store: t.TempDir()}
	p.tfsafe("run", "--auto-approve", "--workspace", "prdo").exits(1).says("--create-workspace")
	p.tfsafe("plan", "--out", "p.tfplan", "--workspace", "prdo").exits(1)
	if p.Has("terraform.tfstate.d/prdo") {
		t.Error("the workspace was created")
	}
	p.tfsafe("run", "--auto-approve", "--workspace", "prod", "--create-workspace").exits(0)
	p.tfsafe("plan", "--out", "p.tfplan", "--workspace", "prod", "--detailed-exitcode").exits(0)
}

func TestAPlanCarriesItsPolicy(t *testing.T) {
	testlab.Once(t, "it runs many commands, and tests a decision of our own")
	t.Parallel()
	const unused = `resource "terraform_data" "unused" { count = 0 }` + "\n"
	p := &project{Stack: testlab.NewStack(t, unused+resources("database", "cache")), t: t, store: t.TempDir()}
	p.tfsafe("plan", "--out", "p.tfplan", "--max-age", "1ms").exits(0)
	p.tfsafe("apply", "p.tfplan", "--json").exits(4).says("plan_too_old")

	// A mistyped address matters only once something is destroyed.
	p.tfsafe("run", "--auto-approve", "--protect", "terraform_data.databse").exits(0)
	p.Write("main.tf", unused+resources("database"))
	p.tfsafe("run", "--auto-approve", "--protect", "terraform_data.databse").exits(4).says("the nearest is terraform_data.database")
	p.tfsafe("run", "--auto-approve", "--protect", "terraform_data.database", "--protect", "terraform_data.unused[0]").exits(0)
}

func TestAnErroredStateWithUnsavedWorkHoldsAppliesOnce(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	t.Parallel()
	p := &project{Stack: testlab.NewStack(t, resources("a")), t: t, store: t.TempDir()}
	p.Init().Terraform("apply", "-auto-approve")
	saved := p.Read("terraform.tfstate")
	p.Write("main.tf", resources("a", "b"))
	p.Terraform("apply", "-auto-approve")
	errored := p.Read("terraform.tfstate")
	p.Write("terraform.tfstate", saved)
	p.Write("errored.tfstate", errored)

	p.tfsafe("run", "--auto-approve").exits(5).says("errored.tfstate")
	var status struct{ Hold struct{ ID string } }
	p.tfsafe("status", "--json").exits(0).decode(&status)
	p.tfsafe("hold", "lift", status.Hold.ID, "--by", "on-call", "--reason", "b was deleted by hand").exits(0)
	p.tfsafe("run", "--auto-approve").exits(0)

	// Another state's file says nothing about this one.
	p.Write("errored.tfstate", strings.Replace(errored, `"lineage": "`, `"lineage": "other`, 1))
	p.Write("main.tf", resources("a", "b", "c"))
	p.tfsafe("run", "--auto-approve").exits(0)
}

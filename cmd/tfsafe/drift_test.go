package main

import (
	"os"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

func TestDriftNamesWhatWasDeleted(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	t.Parallel()
	provider, env := testlab.Mirrored(t, "local")
	p := newProject(t, provider+`resource "local_file" "page" {
  filename = "page.txt"
  content  = "hello"
}`)
	for name, value := range env {
		p.Env = append(p.Env, name+"="+value)
	}
	p.tfsafe("run", "--auto-approve", "--summary").exits(0)
	p.tfsafe("drift", "--detailed-exitcode", "--json").exits(0).says(`"drifted": []`)

	if err := os.Remove(p.Path("page.txt")); err != nil {
		t.Fatal(err)
	}
	p.tfsafe("drift").exits(0).says("local_file.page was deleted outside Terraform.")
	var got struct{ Drifted []struct{ Address string } }
	p.tfsafe("drift", "--detailed-exitcode", "--json").exits(2).decode(&got)
	if len(got.Drifted) != 1 || got.Drifted[0].Address != "local_file.page" {
		t.Errorf("got %+v", got)
	}
	p.tfsafe("run", "--auto-approve", "--summary", "--refuse-recreate", "--json").exits(4).says(`"reason":"recreates"`)
}

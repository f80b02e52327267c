package main

import (
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

func TestLiveLineAtATerminal(t *testing.T) {
	t.Parallel()
	p := newProject(t, testlab.Gated("slow"))
	p.Env = append(p.Env, "CI=", "TERM=xterm")
	run := p.atTerminal("run", "--auto-approve", "--summary")
	run.says("0 of 1 done, creating terraform_data.slow for ")
	p.Release("slow")
	run.exits(0).says("Applied")
	testlab.Eventually(t, "the rest of the output", run.saidAll)
	if screen := screenOf(run.stdout.String()); strings.Contains(screen, "[tfsafe: ") {
		t.Errorf("a live line was left on the screen:\n%s", screen)
	}
}

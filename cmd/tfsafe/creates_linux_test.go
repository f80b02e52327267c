package main

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

func TestOnlyACreateThatMayHaveLostItsObjectPlacesAHold(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fault, text string
		objects     int
		held        bool
	}{
		"lost":           {"fail_after", "reading after create: 404", 1, true},
		"tainted":        {"fail_tainted", "polling failed", 1, false},
		"refused":        {"fail_before", "StatusCode: 400, ValidationError: Health check timeout must be less than the interval", 0, false},
		"already exists": {"fail_before", "StatusCode: 409, EntityAlreadyExists", 0, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			block, env := testlab.ObjectProvider(t)
			p := newProject(t, block+fmt.Sprintf("resource \"lab_object\" \"a\" {\n  name = \"a\"\n  %s = %q\n}\n", c.fault, c.text))
			p.setEnv(env)
			outcome := map[bool]string{true: "unknown", false: "failed"}[c.held]
			p.tfsafe("run", "--auto-approve", "--summary", "--json").says(`"outcome":"` + outcome + `"`).Wait(t)
			if hold := p.status().Hold; (hold != nil) != c.held {
				t.Errorf("the hold is %+v", hold)
			}
			if c.held && p.tfsafe("run", "--auto-approve").Wait(t) == 0 {
				t.Error("the next run succeeded")
			}
			if ids := testlab.Objects(t, env)["a"]; len(ids) != c.objects {
				t.Errorf("the objects are %q", ids)
			}
		})
	}
}

func TestAStopDuringASleepLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	block, env := testlab.Mirrored(t, "time")
	// Once the short sleep is over, the provider has had the request for the long one.
	p := newProject(t, block+`
resource "time_sleep" "long" { create_duration = "10m" }
resource "time_sleep" "short" { create_duration = "1s" }
`)
	p.setEnv(env)
	run := p.tfsafe("run", "--auto-approve", "--summary", "--json").says("time_sleep.long: Creating", "time_sleep.short: Creation complete")
	run.signal(syscall.SIGTERM).exits(130).says(`"outcome":"interrupted"`)
	if status := p.status(); status.Locked || status.Hold != nil {
		t.Errorf("something was left in the way: %+v", status)
	}
}

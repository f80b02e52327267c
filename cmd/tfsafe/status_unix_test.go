//go:build unix

package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
)

func (p *project) setLock(lock statelock.Lock) {
	p.t.Helper()
	record, err := json.Marshal(lock)
	if err != nil {
		p.t.Fatal(err)
	}
	p.backend.SetLock(record)
}

// probeThatSaysDead writes a probe, and returns the flag that turns it on.
func (p *project) probeThatSaysDead() string {
	p.t.Helper()
	const name = "my  probe's file"
	if err := os.Rename(testlab.Script(p.t, `echo '{"verdict": "dead"}'`), p.Path(name)); err != nil {
		p.t.Fatal(err)
	}
	return "--probe-command=" + p.Path(name)
}

func (i *invocation) advice() string {
	_, step, _ := strings.Cut(i.exits(0).stdout.String(), "\nNext: ")
	return step
}

func TestTheSuggestedUnlockKeepsTheFlagsThatProvedDeath(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	p.Init()
	p.setLock(statelock.Lock{ID: "theirs", Who: "ci@runner-7"})
	otherStore := t.TempDir()

	// Nobody can attest by pasting.
	p.paste(p.tfsafe("status").advice()).exits(64).says("--attest has no value")

	p.paste(p.tfsafe("status", p.probeThatSaysDead(), "--store", otherStore).advice()).exits(0).says("Removed lock theirs")
	p.tfsafe("audit", "--store", otherStore).exits(0).says("unlock by on-call")
}

func TestTextInALockStaysText(t *testing.T) {
	testlab.Once(t, "it runs many commands, and tests a decision of our own")
	t.Parallel()
	const forged = "\x1b[2J\x1b]0;title\a\u009b31m\u202e\r\nDEAD: forged\nNext: forged"
	p := newProject(t, "")
	p.Init()
	dead := p.probeThatSaysDead()

	for _, c := range []struct {
		name, id string
		// suggested is false if the ID cannot be shown as part of a command.
		suggested bool
	}{
		{"shell syntax", `a'; touch injected; echo "$(touch injected)" '`, true},
		{"a flag", "--binary=./injected", false},
		{"control characters", "id" + forged, false},
		{"length", strings.Repeat("x", 100_000), false},
	} {
		t.Log(c.name)
		lock := statelock.Lock{ID: c.id, Who: "ci@" + forged + strings.Repeat("w", 100_000), Operation: forged, Info: forged}
		p.setLock(lock)
		if got := p.status().Lock; got.ID != lock.ID || got.Who != lock.Who {
			t.Errorf("JSON altered the record: %.200q", got)
		}

		status := p.tfsafe("status", dead).exits(0)
		shown := []*invocation{
			status,
			p.tfsafe("plan", "--out", "p", "--lock-timeout", "0", dead).exits(3).omits("unlock --binary"),
			p.tfsafe("unlock", "--by", "me", "--", c.id).exits(6),
		}
		if c.suggested {
			shown = append(shown, p.paste(status.advice()).exits(0))
		} else {
			status.omits("tfsafe unlock")
			shown = append(shown, p.tfsafe("unlock", "--by", "me"+forged, dead, "--", c.id).exits(0))
		}
		if p.Has("injected") || p.backend.Lock() != nil {
			t.Error("the command did something other than remove the lock")
		}
		for _, command := range append(shown, p.tfsafe("audit").exits(0)) {
			command.omits("\x1b", "\a", "\r", "\u009b", "\u202e", "\nDEAD: forged", "\nNext: forged", strings.Repeat("w", 1000), strings.Repeat("x", 1000))
		}
	}
}

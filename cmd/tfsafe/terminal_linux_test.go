package main

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/tfsafe/tfsafe/internal/proc"
)

const (
	prompt = `Only "yes" will do.`
	ctrlC  = "\x03"
	ctrlD  = "\x04"
)

// A terminal is a command in a session of its own, at a pty.
type terminal struct {
	*invocation
	keyboard *os.File
}

func (p *project) atTerminal(args ...string) terminal {
	p.t.Helper()
	keyboard, tty, err := pty.Open()
	if err != nil {
		p.t.Fatal(err)
	}
	defer tty.Close()
	p.t.Cleanup(func() { keyboard.Close() })
	cmd := p.prepare("tfsafe", args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	i := p.launch(cmd)
	i.reading.Store(true)
	go func() {
		defer i.reading.Store(false)
		_, _ = io.Copy(&i.stdout, keyboard) // ends with an error when the command does
	}()
	return terminal{i, keyboard}
}

func (term terminal) press(keys string) *invocation {
	term.t.Helper()
	if _, err := term.keyboard.WriteString(keys); err != nil {
		term.t.Fatal(err)
	}
	return term.invocation
}

func TestATerminalGetsColourUnlessNoColorIsSet(t *testing.T) {
	t.Parallel()
	p := newProject(t, `resource "terraform_data" "a" {}`)
	for noColor, want := range map[string]bool{"": true, "1": false} {
		p.Env = []string{"NO_COLOR=" + noColor}
		plan := p.atTerminal("plan", "--out", "p").says("Planned: ")
		if text := plan.output(); strings.Contains(text, "\x1b[32m+") != want {
			t.Errorf("with NO_COLOR=%s, got %q", noColor, text)
		}
		plan.exits(0)
	}
}

func TestRunShowsTheDiffAndAsks(t *testing.T) {
	t.Parallel()
	p := newProject(t, `resource "terraform_data" "a" { input = "blue" }`)
	for answer, code := range map[string]int{"y\n": 4, ctrlD: 4, ctrlC: 130} {
		run := p.atTerminal("run")
		run.says(prompt)
		run.press(answer).exits(code)
		if p.backend.State() != nil {
			t.Fatalf("%q applied the plan", answer)
		}
	}

	run := p.atTerminal("run")
	before, _, _ := strings.Cut(run.says(prompt).output(), "Apply this plan (1 to add, 0 to change, 0 to destroy) to http state")
	if !strings.Contains(before, `= "blue"`) || strings.Contains(before, prompt) {
		t.Errorf("want the diff, and then the question:\n%s", run.output())
	}
	if status := p.status(); status.Locked || len(status.Queue) != 1 || !strings.HasPrefix(status.Next, "wait") {
		t.Errorf("while a run waits for approval, got %+v", status)
	}
	run.press("yes\n").exits(0)
	if p.backend.State() == nil {
		t.Error("yes applied nothing")
	}
	p.tfsafe("audit").exits(0).says("approver " + proc.Who() + "\n")
}

func TestCtrlCReachesTerraformOnce(t *testing.T) {
	t.Parallel()
	p := newProject(t, halfDone)
	run := p.atTerminal("run", "--summary")
	run.says(prompt)
	run.press("yes\n")
	p.AwaitStarted("db")
	awaitWrite, resume := p.pauseStateWrites()
	run.press(ctrlC)
	awaitWrite()
	run.press(ctrlC + "again").says("again") // the echo shows that the terminal has acted on it
	resume()

	run.exits(130)
	p.expectCleanStop()
}

func TestCtrlCEndsAPaste(t *testing.T) {
	t.Parallel()
	explain := newProject(t, "").atTerminal("explain", "-")
	explain.says("Ctrl-D")
	explain.press(ctrlC).exits(130)
}

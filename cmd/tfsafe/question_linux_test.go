package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

const asksAtTheTerminal = `resource "terraform_data" "a" {
  provisioner "local-exec" { command = "touch started.a; echo Passphrase: >/dev/tty; read answer </dev/tty; echo $answer >answer" }
}`

func TestAProvisionersQuestionCanBeAnswered(t *testing.T) {
	t.Parallel()
	p := newProject(t, asksAtTheTerminal)
	run := p.atTerminal("run", "--auto-approve", "--summary")
	p.AwaitStarted("a")
	run.press("sesame\n").exits(0).says("Applied")
	if got := p.Read("answer"); got != "sesame\n" {
		t.Errorf("the provisioner read %q", got)
	}
}

func TestCtrlCStopsARunThatIsAskingAQuestion(t *testing.T) {
	t.Parallel()
	p := newProject(t, asksAtTheTerminal)
	run := p.atTerminal("run", "--auto-approve", "--summary")
	p.AwaitStarted("a")
	awaitForeground(t, run)
	// Ctrl-C also kills the provisioner, and Terraform could end on that failure before it heeds the signal.
	_, resume := p.pauseStateWrites()
	run.press(ctrlC).says("Interrupt received")
	resume()
	run.exits(130)
	if status := p.status(); status.Locked || status.Hold != nil {
		t.Errorf("status = %+v", status)
	}
}

// awaitForeground waits until the terminal has been lent to Terraform.
func awaitForeground(t *testing.T, run terminal) {
	testlab.Eventually(t, "Terraform to get the terminal", func() bool {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", run.Cmd.Process.Pid))
		const group, foregroundGroup = 4, 7
		fields := strings.Fields(string(stat))
		return err != nil || fields[group] != fields[foregroundGroup]
	})
}

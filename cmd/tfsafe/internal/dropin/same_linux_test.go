package dropin

import (
	"errors"
	"io"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/google/go-cmp/cmp"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

const comparedConfig = oneResource + `
variable "asked" { description = "Anything." }
check "c" {
  assert {
    condition     = var.v == "first"
    error_message = "This is not the first value, and the message about that is long enough to be wrapped on any terminal here."
  }
}
output "list" { value = tolist([var.asked, tostring(parseint(var.asked, 10))]) }
`

var (
	varying = regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f-]{27}|after \d+s|"elapsed_seconds":\d+|"@timestamp":"[^"]*"`)
	// Terraform speaks of the lock only if the machine is slow.
	slowLock = regexp.MustCompile(`(?m)^.*(Acquiring|Releasing) state lock.*\n`)
)

type comparedStep struct {
	code        int
	line, input string
}

func TestItPrintsWhatTerraformPrints(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		run   func(*lab, string, comparedStep) ending
		steps []comparedStep
	}{
		"a pipe": {(*lab).onPipe, []comparedStep{
			{2, "plan -detailed-exitcode -out p", "1\n"},
			{0, "apply p", ""},
			{0, "apply -auto-approve -no-color -var asked=1", ""},
			{1, "apply -var asked=2", "y\n"},
			{1, "apply -var asked=2", ""},
			{1, "plan -var asked=x", ""},
			{1, "plan -var undeclared=1 -var asked=1", ""},
			{0, "destroy -var asked=1", "yes\r\n"},
		}},
		"JSON": {(*lab).onPipe, []comparedStep{
			{0, "apply -json -auto-approve -var asked=1", ""},
			{0, "apply -json -auto-approve -var asked=1", ""},
			{1, "plan -json -var asked=x", ""},
			{0, "destroy -json -auto-approve -var asked=1", ""},
		}},
		"a terminal": {(*lab).onTerminal, []comparedStep{
			{0, "plan -var asked=1 -var v=second", ""},
			{0, "apply -var asked=1", "yes\n"},
			{0, "plan -var asked=1", ""},
			{1, "plan -var asked=x", ""},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLocalLab(t, comparedConfig).with("TF_IN_AUTOMATION=")
			bare := *l
			bare.Stack = testlab.NewStack(t, comparedConfig)
			for _, step := range c.steps {
				want := c.run(&bare, l.Binary, step)
				got := c.run(l, l.dropIn, step)
				if diff := cmp.Diff(want.lines(), got.lines()); diff != "" {
					t.Errorf("%s (-bare +ours):\n%s", step.line, diff)
				}
			}
		})
	}
}

// lines leaves out what two runs do not share.
func (e ending) lines() []string {
	return strings.Split(varying.ReplaceAllString(slowLock.ReplaceAllString(e.stdout+"\nstderr:\n"+e.stderr, ""), "~"), "\n")
}

func (l *lab) onPipe(program string, step comparedStep) ending {
	cmd := l.command(program, strings.Fields(step.line)...)
	cmd.Stdin = strings.NewReader(step.input)
	return l.finish(cmd, step.code)
}

func (l *lab) onTerminal(program string, step comparedStep) ending {
	cmd := l.command(program, strings.Fields(step.line)...)
	terminal, tty, err := pty.Open()
	must(l.t, err)
	defer terminal.Close()
	must(l.t, pty.Setsize(terminal, &pty.Winsize{Rows: 40, Cols: 100}))
	// An echo lands wherever the output has got to, so the input is typed and its echo read before the start.
	_, err = terminal.WriteString(step.input)
	must(l.t, err)
	_, err = io.CopyN(io.Discard, terminal, int64(len(strings.ReplaceAll(step.input, "\n", "\r\n"))))
	must(l.t, err)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	must(l.t, errors.Join(cmd.Start(), tty.Close()))
	screen, _ := io.ReadAll(terminal) // it ends with an error when the command does
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != step.code {
		l.t.Fatalf("%s: %v\n%s", cmd, err, screen)
	}
	return ending{stdout: string(screen)}
}

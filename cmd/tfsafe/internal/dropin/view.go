package dropin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/cmd/tfsafe/internal/advice"
	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/spool"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/safeapply"
)

// The first byte of a line in the feed says where it goes.
const toStdout, toStderr = "1", "2"

// One command may take a plan, an apply and some retries. A view prints them as the one
// command that was asked for. tfsafe's own messages go to stderr.
//
// Only event and warn may be called while another method runs.
type view struct {
	stdout, stderr io.Writer
	// One feed keeps the order for a caller that joins the streams, and a slow one from stalling Terraform.
	feed *spool.Feed

	json, compactWarnings, concise bool

	opening []string

	sawVersion, sawPlan, planHasOutputs bool
	// errors are held back until no retry can follow, and closing until the outcome is known.
	errors, closing []*tfmsg.Message
}

func newView(stdout, stderr io.Writer) *view {
	return &view{stdout: stdout, stderr: stderr, feed: spool.NewFeed(func(line []byte) error {
		to := stdout
		if string(line[:1]) == toStderr {
			to = stderr
		}
		_, err := to.Write(line[1:])
		return err
	})}
}

func (v *view) send(stream, text string) {
	for line := range strings.Lines(text + "\n") {
		v.feed.Send([]byte(stream + line))
	}
}

func (v *view) say(text string) { v.send(toStdout, text) }

func (v *view) warn(format string, args ...any) {
	v.send(toStderr, "tfsafe: WARNING: "+plain.Line(fmt.Sprintf(format, args...)))
}

// event prints the diff and tfsafe's own messages. hear prints Terraform's.
func (v *view) event(e safeapply.Event) {
	switch e.Type {
	case safeapply.EventDiff:
		v.say(e.Message)
	case safeapply.EventNotice, safeapply.EventWarning, safeapply.EventQueued, safeapply.EventWaiting, safeapply.EventReclaimed, safeapply.EventLockLost:
		// The plan and the apply are two calls, and each opens with the same notices.
		if e.Phase != "" || !slices.Contains(v.opening, e.Message) {
			v.send(toStderr, e.Message)
		}
		if e.Phase == "" {
			v.opening = append(v.opening, e.Message)
		}
	}
}

func (v *view) hear(m *tfmsg.Message) {
	applying := m.Command == "apply"
	switch {
	case m.Type == tfmsg.TypeVersion:
		v.errors = nil
		if !v.sawVersion {
			v.print(m)
		}
		v.sawVersion = true
		v.sawPlan = v.sawPlan || !applying
	case m.Diagnostic != nil && m.Diagnostic.IsError:
		v.errors = append(v.errors, m)
	case applying && v.sawPlan && (m.Type == tfmsg.TypePlannedChange || m.Type == tfmsg.TypePlannedAction):
		// An apply starts by repeating its plan.
	case applying && (m.Type == tfmsg.TypeChangeSummary || m.Type == tfmsg.TypeOutputs):
		v.closing = append(v.closing, m)
	default:
		v.planHasOutputs = v.planHasOutputs || m.Type == tfmsg.TypeOutputs
		v.print(m)
	}
}

var (
	// Without -json, Terraform leaves these to the diff, or does not print them.
	unsaid = []tfmsg.MessageType{
		tfmsg.TypeVersion, tfmsg.TypePlannedChange, tfmsg.TypePlannedAction, tfmsg.TypeDrift,
		tfmsg.TypeChangeSummary, tfmsg.TypeOutputs, tfmsg.TypeRefreshComplete, "provision_complete", "provision_errored",
	}
	progress = []tfmsg.MessageType{tfmsg.TypeRefreshStart, tfmsg.TypeApplyProgress}
)

func (v *view) print(m *tfmsg.Message) {
	if v.json && !m.Stderr {
		if line := m.Line(); line != nil {
			v.say(string(line))
			return
		}
	}
	switch d := m.Diagnostic; {
	case m.Stderr || v.json:
		v.send(toStderr, m.Text)
	case d != nil && d.IsError:
		v.send(toStderr, "\n"+m.Text)
	case d != nil && v.compactWarnings:
		v.say("\nWarning: " + d.Summary)
	case d != nil:
		v.say("\n" + m.Text)
	case slices.Contains(unsaid, m.Type), v.concise && slices.Contains(progress, m.Type):
	case m.Type == "provision_progress":
		v.say(strings.Replace(m.Text, m.Address+": (", m.Address+" (", 1))
	default:
		v.say(m.Text)
	}
}

func (v *view) releaseErrors() {
	for _, m := range v.errors {
		v.print(m)
	}
	v.errors = nil
}

// conclude prints the summary and the outputs of an apply or a destroy that is complete.
func (v *view) conclude(command string) {
	for _, m := range v.closing {
		if command == "destroy" {
			if m.Counts == nil {
				continue // it lists no outputs
			}
			m = asDestroy(m)
		}
		switch {
		case v.json:
			v.print(m)
		case m.Type == tfmsg.TypeChangeSummary:
			v.say("\n" + m.Text)
		default:
			if text := formatOutputs(m.Line()); text != "" {
				v.say("\nOutputs:\n\n" + text)
			}
		}
	}
}

// fail reports an error of ours where a caller looks for Terraform's.
func (v *view) fail(summary string, err error) {
	detail := advice.Message(err)
	if v.json {
		v.say(string(errorLine(summary, detail)))
	}
	v.send(toStderr, "\nError: "+summary+"\n\ntfsafe: "+detail)
}

// flush waits for the caller to read, as Terraform would, unless we are told to stop.
func (v *view) flush(ctx context.Context) {
	ctx, cancel := background.WithGrace(ctx, 2*time.Second)
	defer cancel()
	v.feed.Flush(ctx)
}

// prompt prints text that does not end its line.
func (v *view) prompt(ctx context.Context, text string) {
	v.flush(ctx)
	if ctx.Err() == nil {
		_, _ = io.WriteString(v.stdout, text) // unasked, nobody says yes
	}
}

func (v *view) close(ctx context.Context) {
	v.flush(ctx)
	// That does not change what happened to the state, which is what the exit code is about.
	if err := v.feed.Close(); err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		fmt.Fprintln(v.stderr, "tfsafe: WARNING: the output "+plain.Line(err.Error()))
	}
}

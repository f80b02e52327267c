package dropin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/tfsafe/tfsafe/cmd/tfsafe/internal/advice"
	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/render"
	"github.com/tfsafe/tfsafe/internal/spool"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/safeapply"
)

// The first byte of a line in the feed says where it goes. A feed takes whole lines, so one that is not ends with unfinished.
const (
	toStdout, toStderr = "1", "2"
	unfinished         = "\x00\n"
)

// One command may take a plan, an apply and some retries. A view prints them as the one
// command that was asked for. tfsafe's own messages go to stderr.
//
// Only event, warn and send may be called while another method runs.
type view struct {
	stdout, stderr io.Writer
	// One feed keeps the order for a caller that joins the streams, and a slow one from stalling Terraform.
	feed *spool.Feed
	// text prints nothing under -json. stream is for that, and for -json-into.
	text   *render.Printer
	stream jsonStream
	json   bool

	// sawError is true if the latest run of Terraform reported one.
	sawError, planHasOutputs bool
}

func newView(stdout, stderr *os.File, line *commandLine) *view {
	v := &view{stdout: stdout, stderr: stderr, json: line.switched("json", false)}
	v.feed = spool.NewFeed(func(line []byte) error {
		to := stdout
		if string(line[:1]) == toStderr {
			to = stderr
		}
		_, err := to.Write(bytes.TrimSuffix(line[1:], []byte(unfinished)))
		return err
	})
	options := line.layout()
	options.StdoutWidth, _, _ = term.GetSize(int(stdout.Fd())) // zero for a pipe
	options.StderrWidth, _, _ = term.GetSize(int(stderr.Fd()))
	v.text = render.New(outlet{v, toStdout}, outlet{v, toStderr}, options)
	if v.json {
		v.text = render.New(io.Discard, io.Discard, options)
		v.stream.out = outlet{v, toStdout}
	}
	return v
}

func (l *commandLine) layout() render.Options {
	workspace, _ := l.selectedWorkspace() // opening the state reports that
	return render.Options{
		Command: render.Command(l.command), Color: !l.switched("no-color", false), Automation: os.Getenv("TF_IN_AUTOMATION") != "",
		Workspace: workspace, RefreshOnly: l.switched("refresh-only", false), DestroyMode: l.switched("destroy", false),
		Out: l.value("out"), GenerateConfigOut: l.value("generate-config-out"),
		CompactWarnings: l.switched("compact-warnings", false), Concise: l.switched("concise", false),
		SeparateWarnings: !l.switched("consolidate-warnings", true), ConsolidateErrors: l.switched("consolidate-errors", false),
	}
}

// An outlet is one of a view's streams. It never waits.
type outlet struct {
	view   *view
	stream string
}

func (o outlet) Write(text []byte) (int, error) {
	for line := range strings.Lines(string(text)) {
		if !strings.HasSuffix(line, "\n") {
			line += unfinished
		}
		o.view.feed.Send([]byte(o.stream + line))
	}
	return len(text), nil
}

func (v *view) send(stream, text string) { fmt.Fprintln(outlet{v, stream}, text) }

func (v *view) say(text string) { v.send(toStdout, text) }

func (v *view) warn(format string, args ...any) {
	v.send(toStderr, "tfsafe: WARNING: "+plain.Line(fmt.Sprintf(format, args...)))
}

// event prints tfsafe's own messages.
func (v *view) event(e safeapply.Event) {
	switch e.Type {
	case safeapply.EventNotice, safeapply.EventWarning, safeapply.EventQueued, safeapply.EventWaiting, safeapply.EventReclaimed, safeapply.EventLockLost:
		v.send(toStderr, e.Message)
	}
}

// hear prints Terraform's messages.
func (v *view) hear(m *tfmsg.Message) {
	line := m.Line()
	switch {
	case m.Stderr || line == nil && v.json:
		v.send(toStderr, m.Text)
		return
	case line == nil:
		v.say(m.Text)
		return
	case m.Type == tfmsg.TypeVersion:
		v.sawError = false
	case m.Type == tfmsg.TypeOutputs:
		v.planHasOutputs = true
	case m.Diagnostic != nil && m.Diagnostic.IsError:
		v.sawError = true
	}
	v.text.Line(render.Command(m.Command), line)
	v.stream.add(m, line)
}

// applied prints the summary and the outputs of an apply or a destroy that is complete.
func (v *view) applied(command string) {
	v.text.Applied()
	v.stream.conclude(command)
}

// releaseErrors prints what was held back in case of a retry.
func (v *view) releaseErrors() {
	v.text.Flush()
	v.stream.releaseErrors()
}

// fail prints an error in Terraform's own words.
func (v *view) fail(summary, detail string) {
	v.text.Error(summary, detail)
	v.stream.fail(summary, detail)
}

// refuse reports an error of ours where a caller looks for Terraform's. It is not wrapped, since it may hold a command to copy.
func (v *view) refuse(summary string, err error) {
	detail := advice.Message(err)
	v.text.Error(summary, "")
	v.stream.fail(summary, detail)
	v.send(toStderr, "tfsafe: "+detail)
}

// flush waits for the caller to read, as Terraform would, unless we are told to stop.
func (v *view) flush(ctx context.Context) {
	ctx, cancel := background.WithGrace(ctx, 2*time.Second)
	defer cancel()
	v.feed.Flush(ctx)
}

func (v *view) close(ctx context.Context) {
	v.flush(ctx)
	// That does not change what happened to the state, which is what the exit code is about.
	if err := v.feed.Close(); err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		fmt.Fprintln(v.stderr, "tfsafe: WARNING: the output "+plain.Line(err.Error()))
	}
}

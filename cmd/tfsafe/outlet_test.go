package main

import (
	"context"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

// A pausingReader is a stdout whose reader calls pause before it takes anything.
type pausingReader struct {
	testlab.Buffer
	pause func()
	once  sync.Once
}

func (r *pausingReader) Write(p []byte) (int, error) {
	r.once.Do(r.pause)
	return r.Buffer.Write(p)
}

// planArgs returns the command line that plans two resources, first and last.
func planArgs(t *testing.T, flags ...string) []string {
	stack := testlab.NewStack(t, `resource "terraform_data" "first" {}`+"\n"+`resource "terraform_data" "last" {}`).Init()
	return append([]string{"plan", "--out", stack.Path("p"), "--dir", stack.Dir, "--binary", stack.Binary, "--store", t.TempDir()}, flags...)
}

// The fake clock stands still while Terraform runs, so the pause outlasts the plan.
func TestAPlanWaitsForAReaderThatPauses(t *testing.T) {
	t.Parallel()
	testlab.Once(t, "the wait is tfsafe's own")
	for _, format := range []string{"--json=false", "--json"} {
		args := planArgs(t, format)
		synctest.Test(t, func(t *testing.T) {
			stdout := &pausingReader{pause: func() { time.Sleep(time.Hour) }}
			var stderr testlab.Buffer
			code := execute(t.Context(), args, nil, stdout, &stderr)
			if code != exitDone || !strings.Contains(stdout.String(), "terraform_data.last will be created") {
				t.Errorf("%s: exit code %d:\n%s%s", format, code, stdout.String(), stderr.String())
			}
		})
	}
}

func TestASignalEndsTheWaitForStdout(t *testing.T) {
	t.Parallel()
	testlab.Once(t, "the wait is tfsafe's own")
	for _, args := range [][]string{{"version"}, planArgs(t)} {
		synctest.Test(t, func(t *testing.T) {
			ctx, signal := context.WithCancel(t.Context())
			time.AfterFunc(time.Hour, signal)
			var stderr testlab.Buffer
			code := execute(ctx, args, nil, &pausingReader{pause: func() { <-t.Context().Done() }}, &stderr)
			if code != exitInterrupted || !strings.Contains(stderr.String(), "stdout did not take all the output") {
				t.Errorf("%s: exit code %d:\n%s", args[0], code, stderr.String())
			}
		})
	}
}

func TestAnAnswerThatIsLostIsAFailure(t *testing.T) {
	t.Parallel()
	testlab.Once(t, "the check is tfsafe's own")
	reader, closed := io.Pipe()
	reader.Close()
	for _, args := range [][]string{{"version"}, {"--help"}, planArgs(t, "--detailed-exitcode"), planArgs(t, "--json")} {
		var stderr testlab.Buffer
		code := execute(t.Context(), args, nil, closed, &stderr)
		if code != exitFailure || !strings.Contains(stderr.String(), "stdout did not take all the output") {
			t.Errorf("%s: exit code %d:\n%s", args, code, stderr.String())
		}
	}
}

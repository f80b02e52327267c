package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/httpbackend"
)

// A project is a checkout in which the program runs as a real process.
type project struct {
	*testlab.Stack
	t       *testing.T
	backend *httpbackend.Server
	store   string
}

// newProject returns a project whose state is on an http backend of its own.
func newProject(t *testing.T, config string) *project {
	backend := testlab.HTTPBackend(t)
	return &project{testlab.NewStack(t, backend.Block()+config), t, backend, t.TempDir()}
}

// prepare returns a program to run in the project, with the project's Env.
func (p *project) prepare(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = p.Dir
	cmd.Env = append(os.Environ(), "TFSAFE_BINARY="+p.Binary, "USER=on-call")
	if p.store != "" {
		cmd.Env = append(cmd.Env, "TFSAFE_STORE="+p.store)
	}
	cmd.Env = append(cmd.Env, p.Env...)
	return cmd
}

func (p *project) launch(cmd *exec.Cmd) *invocation {
	p.t.Helper()
	i := &invocation{t: p.t}
	if cmd.Stdout == nil {
		cmd.Stdout = &i.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &i.stderr
	}
	i.Process = testlab.Start(p.t, cmd)
	return i
}

// tfsafe starts the program.
func (p *project) tfsafe(args ...string) *invocation {
	p.t.Helper()
	return p.launch(p.prepare("tfsafe", args...))
}

// paste starts a command that the program suggested, as a shell reads it.
func (p *project) paste(advice string) *invocation {
	p.t.Helper()
	_, command, ok := strings.Cut(advice, "tfsafe ")
	if !ok {
		p.t.Fatalf("there is no command in %q", advice)
	}
	return p.launch(p.prepare("sh", "-c", "tfsafe "+command))
}

// A statusDocument is what scripts may rely on. It shares no type with the
// program, so that renaming a field there fails a test here.
type statusDocument struct {
	Locked   bool
	Lock     struct{ ID, Who string }
	Run      *struct{ ID string }
	Progress struct{ Working []struct{ Address string } }
	Verdict  string
	Evidence []struct{ Probe, Verdict, Summary string }
	Hold     *struct{ Cause string }
	Queue    []struct{ Who string }
	Next     string
}

func (p *project) status() (status statusDocument) {
	p.t.Helper()
	p.tfsafe("status", "--json").exits(0).decode(&status)
	return status
}

func (p *project) awaitStatus(what string, done func(statusDocument) bool) (status statusDocument) {
	p.t.Helper()
	testlab.Eventually(p.t, what, func() bool {
		status = p.status()
		return done(status)
	})
	return status
}

// An invocation is one command, running or ended.
type invocation struct {
	*testlab.Process
	t              *testing.T
	stdout, stderr testlab.Buffer
	// A terminal keeps output after its command ends, so this is set until that is read too.
	reading atomic.Bool
}

func (i *invocation) saidAll() bool { return i.Exited() && !i.reading.Load() }

func (i *invocation) output() string { return i.stdout.String() + i.stderr.String() }

// exits waits for the command, which must end with this code.
func (i *invocation) exits(code int) *invocation {
	i.t.Helper()
	if got := i.Wait(i.t); got != code {
		i.t.Fatalf("%s exited %d, want %d:\n%s", i.Cmd, got, code, i.output())
	}
	return i
}

// says waits until the command has printed each text.
func (i *invocation) says(texts ...string) *invocation {
	i.t.Helper()
	for _, text := range texts {
		testlab.Eventually(i.t, "the output "+text, func() bool { return i.saidAll() || strings.Contains(i.output(), text) })
		if !strings.Contains(i.output(), text) {
			i.t.Fatalf("%s did not say %q:\n%s", i.Cmd, text, i.output())
		}
	}
	return i
}

// omits checks that an ended command printed none of these texts.
func (i *invocation) omits(texts ...string) *invocation {
	i.t.Helper()
	for _, text := range texts {
		if strings.Contains(i.output(), text) {
			i.t.Errorf("%s said %q:\n%.4000s", i.Cmd, text, i.output())
		}
	}
	return i
}

// decode reads stdout, which must be one JSON document.
func (i *invocation) decode(document any) {
	i.t.Helper()
	if err := json.Unmarshal([]byte(i.stdout.String()), document); err != nil {
		i.t.Fatalf("%s: %v in:\n%s", i.Cmd, err, i.stdout.String())
	}
}

// headline returns the first word of the text that status prints.
func (i *invocation) headline() string {
	word, _, _ := strings.Cut(i.exits(0).stdout.String(), ":")
	return word
}

func (p *project) setEnv(env map[string]string) {
	for name, value := range env {
		p.Env = append(p.Env, name+"="+value)
	}
}

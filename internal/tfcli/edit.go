package tfcli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/lazy"
	"github.com/tfsafe/tfsafe/internal/lockers"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/scratch"
	"github.com/tfsafe/tfsafe/internal/tfcli/process"
	"github.com/tfsafe/tfsafe/statelock"
)

// EditCommands write state without a plan. They are spelled as in TF_CLI_ARGS_.
var EditCommands = []string{"import", "refresh", "taint", "untaint", "state_mv", "state_rm", "state_push", "state_replace_provider"}

// EditArgs describe a write to state that has no plan.
type EditArgs struct {
	State       statelock.State
	LockTimeout time.Duration
	// Do runs the commands. It must not keep the editor.
	Do func(context.Context, *Editor) error
}

// An EditExit is how an edit ended.
type EditExit struct {
	// Err is what Do returned. It may hold secrets.
	Err error
	// Abrupt says how Terraform ended, if that was not by its own choice.
	Abrupt string
	// LockFailures are what its commands said of their locks. Most exit 0 after a failed unlock.
	LockFailures []statelock.Diagnosis
}

// An Editor runs an edit's commands, on the edit's state and no other.
type Editor struct {
	*CLI
	lockTimeout time.Duration
	watcher     Watcher
	// marker is an environment variable that only this edit's processes have.
	marker string
	// logs holds a file for each command, with what it printed on stderr.
	logs string
}

// Edit calls args.Do, and tells w of each Terraform that it starts. An error means that Do was not called.
func (c *CLI) Edit(ctx context.Context, args EditArgs, w Watcher) (EditExit, error) {
	if c.double != nil {
		return EditExit{}, fmt.Errorf("a scripted Terraform cannot edit a state: %w", errors.ErrUnsupported)
	}
	if _, err := c.Version(ctx); err != nil {
		return EditExit{}, err
	}
	pinned, release, err := c.pin(args.State)
	if err != nil {
		return EditExit{}, err
	}
	defer release()
	logs, removeLogs, err := scratch.Dir("edit")
	if err != nil {
		return EditExit{}, err
	}
	defer removeLogs()
	e := &Editor{CLI: pinned, lockTimeout: args.LockTimeout, watcher: w, marker: "TFSAFE_EDIT_" + rand.Text(), logs: logs}
	pinned.env[e.marker] = "1"
	defer background.Start(context.WithoutCancel(ctx), e.identifyProcesses)()

	exit := EditExit{Err: args.Do(ctx, e)}
	// Unlike its Error method, formatting survives terraform-exec's error for a cancelled success.
	printed := append(e.stderrs(), fmt.Sprint(exit.Err))
	exit.Abrupt = abruptEnd(exit.Err, printed)
	for _, text := range printed {
		if d := statelock.Diagnose(text); d.Found {
			d.Message = c.KnownSecrets().Redact(d.Message)
			exit.LockFailures = append(exit.LockFailures, d)
		}
	}
	return exit, nil
}

// identifyProcesses reports each Terraform of the edit that takes a lock, until ctx ends.
func (e *Editor) identifyProcesses(ctx context.Context) {
	const interval = 5 * time.Millisecond
	isOurs := func(m proc.Member) bool { return m.HasEnv(e.marker + "=1") }
	locks := func(m proc.Member) bool {
		return isOurs(m) && lockers.Locks(lockers.Command(m.Args())) && process.IsTerraform(m.Executable())
	}
	// A search of all processes is costly, so it waits for a child that could lead to a lock.
	mayLock := func(child proc.Member) bool {
		command := lockers.Command(child.Args())
		return (command == "" || lockers.Locks(command)) && isOurs(child)
	}
	children := proc.Self().WatchChildren()
	var current proc.Member
	for background.Sleep(ctx, interval) {
		if current.Exists() || !slices.ContainsFunc(children(), mayLock) {
			continue
		}
		// Until it has run its program, a child that Terraform forks looks like Terraform.
		found := proc.Find(locks)
		for _, m := range found {
			if !slices.ContainsFunc(found, func(parent proc.Member) bool { return parent.PID == m.Parent }) {
				current = m
				e.watcher.Identified(m)
				break
			}
		}
	}
}

const stderrSuffix = ".stderr"

// newStderr returns the file for one command's stderr.
func (e *Editor) newStderr() (*os.File, error) { return os.CreateTemp(e.logs, "*"+stderrSuffix) }

func (e *Editor) stderrs() (texts []string) {
	entries, _ := os.ReadDir(e.logs) // it is ours
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), stderrSuffix) {
			text, _ := os.ReadFile(filepath.Join(e.logs, entry.Name()))
			texts = append(texts, string(text))
		}
	}
	return texts
}

// exitStatus finds package os/exec's words for an exit, in an error that a caller passed on as text.
var exitStatus = lazy.MustCompile(`\bsignal: [a-z ]+|\bexit status \d+`)

// abruptEnd says how Terraform ended, unless that was by its own choice. It exits
// 1 for every failure that it can report, and dies of an interrupt only while it starts.
func abruptEnd(err error, printed []string) string {
	firstLine, _, _ := strings.Cut(fmt.Sprint(err), "\n")
	how := exitStatus().FindString(firstLine)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		how = exit.Error()
	}
	switch {
	case slices.ContainsFunc(printed, func(text string) bool { return strings.Contains(text, "Two interrupts received") }):
		return "it was interrupted twice"
	case how == "exit status 1" || how == "signal: interrupt":
		return ""
	}
	return how
}

func (e *Editor) edit(ctx context.Context, name string, call func(context.Context, *tfexec.Terraform) error) error {
	stderr, err := e.newStderr()
	if err != nil {
		return err
	}
	defer stderr.Close()
	return e.quietly(ctx, command{name: name, stderr: func(line []byte) { _, _ = stderr.Write(line) }}, call)
}

// Push uploads a state, with Terraform's own checks on.
func (e *Editor) Push(ctx context.Context, state []byte) error {
	return e.edit(ctx, "state push", pushing(state, e.lockTimeout))
}

// pushing returns the call that uploads a state. OpenTofu takes it only in clear,
// however it is then stored, so on Unix it never touches a disk.
func pushing(state []byte, timeout time.Duration) func(context.Context, *tfexec.Terraform) error {
	return func(ctx context.Context, tf *tfexec.Terraform) error {
		dir, remove, err := scratch.Dir("push")
		if err != nil {
			return err
		}
		defer remove()
		path := filepath.Join(dir, "pushed.tfstate")
		withdraw, err := offer(path, state)
		if err != nil {
			return err
		}
		defer withdraw()
		return tf.StatePush(ctx, path, tfexec.Lock(true), lockTimeout(timeout))
	}
}

// Import gives an object an entry at address.
func (e *Editor) Import(ctx context.Context, address, id string) error {
	return e.importing(address, id, e.lockTimeout, func(call func(context.Context, *tfexec.Terraform) error) error {
		return e.edit(ctx, "import", call)
	})
}

// importing hands run the call that makes an import.
func (c *CLI) importing(address, id string, timeout time.Duration, run func(func(context.Context, *tfexec.Terraform) error) error) error {
	if err := checkOperand(address); err != nil {
		return err
	}
	options := []tfexec.ImportOption{tfexec.Lock(true), lockTimeout(timeout)}
	files, cleanUp, err := c.varFiles(c.variables)
	if err != nil {
		return err
	}
	defer cleanUp()
	for _, file := range files {
		options = append(options, tfexec.VarFile(file))
	}
	return run(func(ctx context.Context, tf *tfexec.Terraform) error { return tf.Import(ctx, address, id, options...) })
}

package lockers

import (
	"cmp"
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/statelock"
)

// startSlack covers the kernel's coarse record of when it booted.
const startSlack = 2 * time.Second

// terraformName matches terraform, tofu, terraform_1.9.8, terraform-bin and the
// like, but not providers or the language server.
var terraformName = regexp.MustCompile(`^(terraform|tofu|opentofu)([-_.]?v?[0-9][0-9.]*|[-_.](bin|real))?(\.exe)?$`)

// A Process is a Terraform on this machine.
type Process struct {
	Name string
	PID  int
}

// Who splits a lock's user@host. Both are empty if it names no host.
func Who(lock *statelock.Lock) (user, host string) {
	at := strings.LastIndex(lock.Who, "@")
	if at < 0 {
		return "", ""
	}
	return lock.Who[:at], lock.Who[at+1:]
}

// Find returns a live Terraform that could hold the state's lock, or nil. It passes over the PID except.
func Find(ctx context.Context, state statelock.State, lock *statelock.Lock, except int) (*Process, error) {
	user, host := Who(lock)
	if host != proc.Self().Host {
		return nil, nil
	}
	processes, err := process.ProcessesWithContext(ctx)
	for _, p := range processes {
		name, _ := p.NameWithContext(ctx) // it may have ended
		if int(p.Pid) != except && terraformName.MatchString(name) && couldHold(ctx, p, user, state, lock) {
			return &Process{Name: name, PID: int(p.Pid)}, nil
		}
	}
	return nil, err
}

// couldHold is true unless something that can be read rules the process out.
func couldHold(ctx context.Context, p *process.Process, user string, state statelock.State, lock *statelock.Lock) bool {
	if status, err := p.StatusWithContext(ctx); err == nil && len(status) > 0 && status[0] == process.Zombie {
		return false
	}
	if name, err := p.UsernameWithContext(ctx); err == nil && user != "" && name != user {
		return false
	}
	args, err := p.CmdlineSliceWithContext(ctx)
	if err == nil && len(args) > 1 && !CouldTake(Command(args[1:]), lock.Operation) {
		return false
	}
	started, err := p.CreateTimeWithContext(ctx)
	if err == nil && !lock.Created.IsZero() && time.UnixMilli(started).After(lock.Created.Add(startSlack)) {
		return false
	}
	if its, known := stateOf(ctx, p, state.Workspace); known && state.Location != "" && its != state {
		return false
	}
	exists, err := process.PidExistsWithContext(ctx, p.Pid)
	return exists || err != nil
}

// stateOf returns the state that the process's directory points at. It assumes
// the given workspace, since the selection may have changed after it started.
func stateOf(ctx context.Context, p *process.Process, workspace string) (statelock.State, bool) {
	dir, dirErr := p.CwdWithContext(ctx)
	environ, envErr := p.EnvironWithContext(ctx)
	if dirErr != nil || envErr != nil {
		return statelock.State{}, false
	}
	env := map[string]string{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	backend, err := statelock.ReadBackend(dir, &statelock.BackendOptions{
		Workspace: cmp.Or(env["TF_WORKSPACE"], workspace),
		Getenv:    func(name string) string { return env[name] },
	})
	if err != nil {
		return statelock.State{}, false
	}
	return backend.State(), true
}

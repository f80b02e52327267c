package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

var errNotFound = errors.New("there is no such stack or deployment")

// stacks are runners by name, so that no request can name a path. They are all
// that the service holds: tfsafe has the queue, the deployments and their logs.
type stacks map[string]*safeapply.Runner

func openStacks(c config) (stacks, error) {
	entries, err := os.ReadDir(c.stacks)
	if err != nil {
		return nil, fmt.Errorf("-stacks must name a directory of stacks: %w", err)
	}
	records, err := store.NewDir(filepath.Join(c.data, "records"))
	if err != nil {
		return nil, err
	}
	options := &safeapply.Options{
		Binary:  c.binary,
		Store:   records,
		Actor:   "deploy-service",
		Reclaim: true,                                 // after a supervisor's crash, its lock is provably dead
		Policy:  safeapply.Policy{MaxDestroy: new(0)}, // nobody reviews these plans
	}
	s := stacks{}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		s[entry.Name()], err = safeapply.New(filepath.Join(c.stacks, entry.Name()), options)
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

// find asks each stack for a deployment, which may have been started before the service restarted.
func (s stacks) find(ctx context.Context, id string) (*safeapply.Handle, error) {
	var trouble error
	for _, runner := range s {
		switch run, err := runner.Attach(ctx, id); {
		case err == nil:
			return run, nil
		case !errors.Is(err, safeapply.ErrNoRun) && !errors.Is(err, statelock.ErrNotInitialized):
			trouble = err // one broken stack must not hide the others' deployments
		}
	}
	return nil, cmp.Or(trouble, errNotFound)
}

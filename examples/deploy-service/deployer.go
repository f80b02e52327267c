package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/store"
)

var (
	errNotFound = errors.New("there is no such stack or deployment")
	errDraining = errors.New("the service is shutting down; try again once it is back")
)

// A deployer runs each deployment in a goroutine. It needs no queue of its own:
// tfsafe makes runs on one state take turns, and lets others go ahead.
type deployer struct {
	// stacks are directories by name, so that no request can name a path.
	stacks  map[string]string
	logs    string
	options safeapply.Options

	// ctx outlives requests: a client that goes away must not interrupt an apply.
	ctx       context.Context
	interrupt context.CancelFunc
	running   sync.WaitGroup

	mu          sync.Mutex
	draining    bool
	deployments map[string]*deployment
}

// A deployment is one run. Its result and err are set before its log is closed.
type deployment struct {
	log    *liveLog
	result *safeapply.Result
	err    error
}

func newDeployer(c config) (*deployer, error) {
	entries, err := os.ReadDir(c.stacks)
	if err != nil {
		return nil, fmt.Errorf("-stacks must name a directory of stacks: %w", err)
	}
	records, err := store.NewDir(filepath.Join(c.data, "records"))
	if err != nil {
		return nil, err
	}
	d := &deployer{stacks: map[string]string{}, logs: filepath.Join(c.data, "logs"), deployments: map[string]*deployment{}}
	for _, entry := range entries {
		if entry.IsDir() {
			d.stacks[entry.Name()] = filepath.Join(c.stacks, entry.Name())
		}
	}
	d.ctx, d.interrupt = context.WithCancel(context.Background())
	d.options = safeapply.Options{
		Binary:  c.binary,
		Store:   records,
		Reclaim: true,                                 // after a crash of this service, its locks are provably dead
		Policy:  safeapply.Policy{MaxDestroy: new(0)}, // nobody reviews these plans
		Approve: d.unlessDraining,
	}
	return d, os.MkdirAll(d.logs, 0o700)
}

// start begins a deployment and returns its ID.
func (d *deployer) start(stack string) (string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	dir, ok := d.stacks[stack]
	switch {
	case !ok:
		return "", errNotFound
	case d.draining:
		return "", errDraining
	}
	id := rand.Text()
	output, err := createLog(filepath.Join(d.logs, id+".log"))
	if err != nil {
		return "", err
	}
	dep := &deployment{log: output}
	d.deployments[id] = dep
	d.running.Go(func() {
		defer output.Close()
		if dep.result, dep.err = d.run(dir, output); dep.err != nil {
			fmt.Fprintln(output, "Failed:", dep.err)
			log.Printf("deployment %s of %s: %v", id, stack, dep.err)
		}
	})
	return id, nil
}

func (d *deployer) run(dir string, output *liveLog) (*safeapply.Result, error) {
	options := d.options
	options.Output = output
	runner, err := safeapply.New(dir, &options)
	if err != nil {
		return nil, err
	}
	return runner.Run(d.ctx, nil)
}

func (d *deployer) find(id string) (*deployment, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if dep, ok := d.deployments[id]; ok {
		return dep, nil
	}
	return nil, errNotFound
}

func (d *deployer) status(ctx context.Context, stack string) (*safeapply.Status, error) {
	dir, ok := d.stacks[stack]
	if !ok {
		return nil, errNotFound
	}
	runner, err := safeapply.New(dir, &d.options)
	if err != nil {
		return nil, err
	}
	return runner.Status(ctx)
}

// unlessDraining keeps a deployment that was still waiting or planning from starting its apply.
func (d *deployer) unlessDraining(context.Context, *safeapply.Plan) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.draining {
		return errDraining
	}
	return nil
}

// drain lets applies finish, and interrupts those that outlast grace. It never
// kills one, and returns only when each has saved its state and unlocked.
func (d *deployer) drain(grace time.Duration) {
	d.mu.Lock()
	d.draining = true
	d.mu.Unlock()
	log.Printf("draining for up to %s", grace)
	defer time.AfterFunc(grace, d.interrupt).Stop()
	d.running.Wait()
}

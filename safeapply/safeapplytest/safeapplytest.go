// Package safeapplytest tests programs that use package safeapply, as net/http/httptest does
// those that use net/http. Its runners are real, but their Terraform is scripted, and their
// states, locks and records are in memory. They need no binary and no network.
//
// A runner reads the backend block and the variables of its directory, and writes nothing there.
// The rest of the configuration is not evaluated: [State.SetResources] says what it has.
//
// Plans can be saved, shown and applied. Start and StartRun supervise in a goroutine. A state has
// no outputs or drift, targets are ignored, and Guard and package recovery need a real binary.
package safeapplytest

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/internal/bridge"
	"github.com/tfsafe/tfsafe/internal/faketf"
	"github.com/tfsafe/tfsafe/internal/memstore"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// A Terraform is a scripted Terraform, with any number of states and one store. They outlast its
// runners, so a new runner stands for a restart. It is safe for concurrent use.
type Terraform struct {
	dir     string
	records records
	beside  *memstore.Store
	// ctx ends the supervisors.
	ctx         context.Context //nolint:containedctx // they outlive the calls that start them
	stop        context.CancelFunc
	supervisors sync.WaitGroup

	mu     sync.Mutex
	states map[statelock.State]*State
}

// New returns a Terraform with no states. Close it after use. It panics if it cannot make a temporary directory.
func New() *Terraform {
	dir, err := os.MkdirTemp("", "safeapplytest-")
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "main.tf"), []byte("terraform {}\n"), 0o600)
	}
	if err != nil {
		panic(fmt.Sprintf("safeapplytest: %v", err))
	}
	tf := &Terraform{dir: dir, beside: memstore.New(), states: map[statelock.State]*State{}}
	tf.records = records{memstore.New(), filepath.Join(dir, "local")}
	tf.ctx, tf.stop = context.WithCancel(context.Background())
	return tf
}

// Close stops the supervised runs, and removes the temporary files.
func (tf *Terraform) Close() {
	tf.stop()
	tf.supervisors.Wait()
	_ = os.RemoveAll(tf.dir)
}

// Store returns the store that all its runners use.
func (tf *Terraform) Store() store.Store { return tf.records }

// NewRunner takes the place of [safeapply.New]. An empty dir is a configuration with a local state and no variables.
//
// Whatever opts say, the runner uses no real binary, store, inspector or probe.
func (tf *Terraform) NewRunner(dir string, opts *safeapply.Options) (*safeapply.Runner, error) {
	o := *cmp.Or(opts, &safeapply.Options{})
	o.Store = world{tf.records, tf}
	o.StoreBeside = func(context.Context, *statelock.Backend) (store.Store, error) { return tf.beside, nil }
	o.Inspector = func(_ context.Context, b *statelock.Backend) (statelock.Inspector, error) {
		return &tf.state(b.State()).stack, nil
	}
	o.Probes = nil
	o.Origin = cmp.Or(o.Origin, &liveness.Origin{}) // the test's own CI job is no part of it
	o.Env = map[string]string{}
	if opts != nil {
		maps.Copy(o.Env, opts.Env)
	}
	o.Env["TF_DATA_DIR"] = filepath.Join(tf.dir, "data")
	return safeapply.New(cmp.Or(dir, tf.dir), &o)
}

// State returns the state that one of its runners uses. It panics if the runner's backend is not valid.
func (tf *Terraform) State(runner *safeapply.Runner) *State {
	id, err := runner.State(context.Background())
	if err != nil {
		panic(fmt.Sprintf("safeapplytest: %v", err))
	}
	return tf.state(id)
}

func (tf *Terraform) state(id statelock.State) *State {
	tf.mu.Lock()
	defer tf.mu.Unlock()
	if tf.states[id] == nil {
		tf.states[id] = &State{}
		tf.states[id].SetResources(faketf.Address)
	}
	return tf.states[id]
}

// A State scripts what Terraform does with one state. A plan creates the resources that the
// state lacks, deletes those that are no longer set, and updates the rest if the variables have changed.
type State struct {
	stack faketf.Stack
}

// SetResources says what the configuration has, as addresses of the form TYPE.NAME. At first that is terraform_data.a.
func (s *State) SetResources(addresses ...string) { s.stack.Configure(slices.Clone(addresses)) }

// FailNextApply makes the next apply that has changes fail before the first of them, with a
// [safeapply.TerraformError] that has this message.
func (s *State) FailNextApply(message string) {
	s.stack.Spoil(faketf.Fault{Error: cmp.Or(message, "scripted failure")})
}

// CrashNextApply kills the next apply that has changes in the middle of one. It returns a
// [safeapply.IncidentError], and leaves a hold and its lock behind.
func (s *State) CrashNextApply() { s.stack.Spoil(faketf.Fault{}) }

// Lock locks the state as a bare Terraform run by who would, in place of any other lock. A call waits
// for it as usual, so give the runner a short LockTimeout, or [safeapply.NoWait], to get a [safeapply.LockError].
func (s *State) Lock(who string) {
	s.stack.SetLock(&statelock.Lock{ID: rand.Text(), Operation: statelock.OperationApply, Who: who, Created: time.Now()})
}

// Unlock frees the lock, whoever has it.
func (s *State) Unlock() { s.stack.SetLock(nil) }

// Variables returns, as JSON, the variables that were given to the last apply that changed the state.
func (s *State) Variables() map[string]json.RawMessage {
	return maps.Clone(s.stack.Applied().Variables)
}

// records are in memory, but for those that stay on a run's own machine.
type records struct {
	*memstore.Store
	localDir string
}

func (records) String() string { return "memory" }

func (r records) LocalDir() string { return r.localDir }

// A world is what a runner gets as its store.
type world struct {
	records
	tf *Terraform
}

var _ bridge.Fake = world{}

func (w world) Go(supervise func(context.Context)) {
	w.tf.supervisors.Go(func() { supervise(w.tf.ctx) })
}

func (w world) Run(request tfcli.Request, stdout func(line []byte)) (code int, err error) {
	return w.tf.state(request.State).stack.Run(request, stdout)
}

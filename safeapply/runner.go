package safeapply

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/bridge"
	"github.com/tfsafe/tfsafe/internal/ledger/retry"
	"github.com/tfsafe/tfsafe/internal/memstore"
	"github.com/tfsafe/tfsafe/internal/redact"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/locktimeout"
	"github.com/tfsafe/tfsafe/statelock"
)

// A Runner plans and applies in one directory. It is cheap to create, holds
// nothing open between calls and is safe for concurrent use. Calls that run
// Terraform on one state take turns, also with other processes. Those that only
// read never wait for them, and nor do runners with another backend or workspace.
type Runner struct {
	link
	opts      Options
	terraform *tfcli.CLI
	settings  atomic.Pointer[tfcli.BackendSettings]
	origin    liveness.Origin
	// values are [Options.VarValues], encoded.
	values map[string]json.RawMessage
	// fake is set by package safeapplytest.
	fake bridge.Fake
	// environ is what a supervisor starts with, and handover is set only inside one.
	environ  []string
	handover *handover

	// opening is how the latest plan's output began, until an apply follows it.
	opening atomic.Pointer[sync.Map]
	// These keep concurrent calls from entering a consumer together.
	writing, notifying sync.Mutex
}

type link = bridge.Link

// New returns a runner for the configuration in dir. It finds the binary and
// copies the environment, but runs nothing. opts may be nil.
func New(dir string, opts *Options) (*Runner, error) { return newRunner(dir, opts, nil) }

func newRunner(dir string, opts *Options, contents tfcli.Contents) (r *Runner, err error) {
	o := *cmp.Or(opts, &Options{})
	if min(o.MaxWait, o.OutputTimeout, o.ProbeTimeout, o.KillAfter) < 0 || o.Parallelism < 0 {
		return nil, errors.New("safeapply: only LockTimeout can be negative")
	}
	o.MaxWait = cmp.Or(o.MaxWait, 12*time.Hour)
	o.OutputTimeout = cmp.Or(o.OutputTimeout, 10*time.Second)
	o.Env, o.Labels, o.Vars, o.VarFiles = maps.Clone(o.Env), maps.Clone(o.Labels), maps.Clone(o.Vars), slices.Clone(o.VarFiles)
	r = &Runner{environ: os.Environ()}
	r.link = bridge.NewLink(&bridge.Runner{Open: r.openAcrossBridge, StoreTimeout: retry.Patience})
	_, timeoutsErr := locktimeout.New(memstore.New(), &o.Timeouts)
	_, rulesErr := changelock.New(memstore.New(), &o.ChangeLocks)
	if err := cmp.Or(o.Policy.validate(), o.SaveState.validate(), o.checkLabels(), timeoutsErr, rulesErr); err != nil {
		return nil, err
	}
	r.values, err = encodeValues(o.VarValues)
	if err != nil {
		return nil, err
	}
	o.VarValues = nil
	r.fake, _ = o.Store.(bridge.Fake)
	r.terraform, err = tfcli.New(tfcli.Config{
		Dir: dir, Binary: o.Binary, Workspace: o.Workspace, Env: o.Env, CleanEnv: o.CleanEnv, KillAfter: o.KillAfter,
		Variables: tfcli.Variables{Files: o.VarFiles, Values: o.Vars, JSON: r.values}, Contents: contents, Double: r.fake,
	})
	if err != nil && (o.Backend == "" || !errors.Is(err, ErrBinary)) {
		return nil, err
	}
	r.settings.Store(&tfcli.BackendSettings{Values: maps.Clone(o.BackendConfig), Files: slices.Clone(o.BackendConfigFiles)})
	bridge.To(r).Secrets = r.terraform.KnownSecrets
	r.opts = o
	r.origin = liveness.DetectOrigin(r.getenv)
	if o.Origin != nil {
		r.origin = *o.Origin
		if job := r.origin.Job; job != nil {
			r.origin.Job = new(*job)
			r.origin.Job.URL = redact.Link(job.URL)
		}
	}
	return r, nil
}

func (r *Runner) isDropIn() bool { return bridge.To(r).DropIn != nil }

// getenv reads the environment that the runner is in, even if Terraform starts from a clean one.
func (r *Runner) getenv(name string) string {
	if value, given := r.opts.Env[name]; given {
		return value
	}
	return os.Getenv(name)
}

// State returns the identity of the state that the runner uses.
func (r *Runner) State(ctx context.Context) (statelock.State, error) {
	return using(ctx, r, noRecords, func(c *call) (statelock.State, error) { return c.session.State, nil })
}

func (r *Runner) openAcrossBridge(ctx context.Context) (bridge.Call, error) {
	out := r.newReporter()
	c, err := r.openFor(ctx, out, toReadRecords)
	if err != nil {
		_ = out.drain(ctx) // the error matters more
		return nil, err
	}
	return c, nil
}

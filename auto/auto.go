package auto

import (
	"context"

	"github.com/tfsafe/tfsafe/auto/internal/awsdoctor"
	"github.com/tfsafe/tfsafe/auto/internal/inspectors"
	"github.com/tfsafe/tfsafe/auto/internal/stores"
	"github.com/tfsafe/tfsafe/doctor"
	"github.com/tfsafe/tfsafe/internal/ledger/retry"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/store"
)

// A Runner is a [safeapply.Runner] together with its open store and probes. Close it after use.
type Runner struct {
	*safeapply.Runner
	*Wiring
}

// Open returns a runner for the configuration in dir, set up as the command line would be.
// It calls [Load], [Config.Connect] and [safeapply.New]. given may be nil.
func Open(ctx context.Context, dir string, given *Config) (*Runner, error) {
	config, err := Load(dir, given)
	if err != nil {
		return nil, err
	}
	wiring, err := config.Connect(ctx)
	if err != nil {
		return nil, err
	}
	runner, err := safeapply.New(dir, &wiring.Options)
	if err != nil {
		wiring.Close()
		return nil, err
	}
	return &Runner{runner, wiring}, nil
}

// A Wiring is the result of [Config.Connect]: the options, with their store and probes opened.
type Wiring struct {
	// Options are for [safeapply.New], or for package recovery. Their Store is nil
	// if none was named: each state's records are then beside it.
	Options safeapply.Options
	// Trail is the cloud's audit log, for package recovery. It is nil unless the CloudTrail probe is on.
	Trail liveness.Trail

	closeStore func()
}

// Store returns the store that was named, or else the one for local states, for packages changelock
// and locktimeout. As in a run, its calls have deadlines and are retried through a short outage.
func (w *Wiring) Store() (s store.Store, err error) {
	s = w.Options.Store
	if s == nil {
		s, err = store.Default()
		if err != nil {
			return nil, err
		}
	}
	return retry.New(s, retry.Patience, func(error) {}), nil
}

// Close releases the store's connections. Call it once the last run has returned.
func (w *Wiring) Close() {
	if w.closeStore != nil {
		w.closeStore()
	}
}

// Connect opens the store and sets up the probes. It reads neither the TFSAFE_* settings
// nor .tfsafe.hcl, and needs no Terraform. The result outlives ctx.
func (c *Config) Connect(ctx context.Context) (*Wiring, error) {
	w := &Wiring{Options: c.Options}
	if w.Options.Inspector == nil {
		w.Options.Inspector = inspectors.Open
	}
	if w.Options.StoreBeside == nil {
		w.Options.StoreBeside = stores.Beside
	}
	if w.Options.Recover == nil {
		w.Options.Recover = recovery.Auto
	}
	if w.Options.Supervisor.Data == nil {
		w.Options.Supervisor.Data = c.forSupervisor()
	}
	if err := c.Probes.addTo(ctx, w, c.getenv); err != nil {
		return nil, err
	}
	if c.Store == "" || c.Options.Store != nil {
		return w, nil
	}
	location, err := expandHome(c.Store, c.getenv)
	if err != nil {
		return nil, &SettingError{Source: "the store", Err: err}
	}
	w.Options.Store, w.closeStore, err = stores.Open(ctx, location, c.getenv)
	if err != nil {
		return nil, err
	}
	return w, nil
}

// DoctorOptions returns the options with which [doctor.Check] examines this set-up.
func (c *Config) DoctorOptions() *doctor.Options {
	return &doctor.Options{
		Binary: c.Options.Binary, Workspace: c.Options.Workspace, Env: c.Options.Env,
		BackendConfig: c.Options.BackendConfig, BackendConfigFiles: c.Options.BackendConfigFiles,
		Vars: c.Options.Vars, VarFiles: c.Options.VarFiles,
		CustomStore: c.Store != "" || c.Options.Store != nil, Storage: awsdoctor.Storage{}, Inspector: inspectors.Open,
	}
}

package auto

import (
	"context"
	"encoding/json"

	"github.com/tfsafe/tfsafe/safeapply"
)

// Supervise is [safeapply.Supervise] for a program that is set up by this
// package. Call it first in main. The supervisor opens the store and the probes
// that its caller's [Config] named. For a caller that has no Config, it goes by
// the process's own TFSAFE_* variables and the .tfsafe.hcl files.
//
// A store has one identity. It is opened with the environment that [Config.Connect] opened it with, or
// else with the process's own, and never with an Options.Env that was meant only for Terraform.
func Supervise() { safeapply.Supervise(reconnect) }

// connections are the part of a [Config] that a supervisor has to open again.
type connections struct {
	Auto *connectionSettings `json:"tfsafe_auto"`
}

type connectionSettings struct {
	Store  string
	Probes Probes
	// These are laid over the process's environment.
	StoreEnv, ProbeEnv map[string]string
}

func (c *Config) forSupervisor() []byte {
	settings := &connectionSettings{Store: c.Store, Probes: c.Probes, ProbeEnv: c.Options.Env}
	if c.Options.Store == nil {
		settings.StoreEnv = c.Options.Env
	}
	data, _ := json.Marshal(connections{settings}) // it holds only text and numbers
	return data
}

func reconnect(ctx context.Context, dir string, opts *safeapply.Options) error {
	var given connections
	if json.Unmarshal(opts.Supervisor.Data, &given) != nil || given.Auto == nil {
		// Only the store and probes are taken. The rest, such as the policy, was the caller's to choose.
		loaded, err := Load(dir, nil)
		if err != nil {
			return err
		}
		given.Auto = &connectionSettings{Store: loaded.Store, Probes: loaded.Probes}
	}

	// These connections last as long as the process.
	forStore := Config{Store: given.Auto.Store, Options: safeapply.Options{Store: opts.Store, Env: given.Auto.StoreEnv}}
	opened, err := forStore.Connect(ctx)
	if err != nil {
		return err
	}
	rest := Config{Probes: given.Auto.Probes, Options: *opts}
	rest.Options.Store = opened.Options.Store
	rest.Options.Env = given.Auto.ProbeEnv
	wiring, err := rest.Connect(ctx)
	if err != nil {
		return err
	}
	wiring.Options.Env = opts.Env
	*opts = wiring.Options
	return nil
}

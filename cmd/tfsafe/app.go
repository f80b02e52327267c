package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tfsafe/tfsafe/auto"
	"github.com/tfsafe/tfsafe/internal/settings"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/store"
)

// app is what every command shares: the common flags and the standard streams.
type app struct {
	dir  string
	json bool

	stdin          io.Reader
	stdout, stderr *outlet
	flags          *pflag.FlagSet
	// typed are the flags on the command line, as opposed to in the environment.
	typed []*pflag.Flag
	// started is true once the command line has been accepted.
	started bool
	// printed is true once stdout has its JSON document, or its last line.
	printed bool
	// concluded is true once an apply's end is reported. The exit code is then the apply's, even if output was lost.
	concluded bool
	shown     transcript
	loaded    *auto.Config
	wiring    *auto.Wiring
}

func (a *app) register(flags *pflag.FlagSet) {
	flags.StringVar(&a.dir, "dir", ".", "the Terraform configuration's `directory`")
	addSettings(flags, settings.Common)
	flags.BoolVar(&a.json, "json", false, "print JSON")
}

// accept completes a parsed command line from the environment, and checks it.
func (a *app) accept(cmd *cobra.Command, _ []string) error {
	flags := cmd.Flags()
	a.flags = flags
	flags.Visit(func(flag *pflag.Flag) { a.typed = append(a.typed, flag) })
	// Cobra makes the last two checks later, when errors no longer count as usage.
	err := cmp.Or(refuseMissingValues(flags), readEnvironment(flags), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
	a.started = err == nil
	return err
}

func (a *app) close() {
	if a.wiring != nil {
		a.wiring.Close()
	}
}

// config completes the flags that this command takes from the .tfsafe.hcl files.
func (a *app) config() (_ *auto.Config, err error) {
	if a.loaded == nil {
		a.loaded, err = auto.FromFlags(a.dir, func(name string) ([]string, bool) {
			flag := a.flags.Lookup(name)
			if flag == nil || !flag.Changed {
				return nil, flag != nil
			}
			return valuesOf(flag), true
		})
	}
	return a.loaded, err
}

func (a *app) connect(ctx context.Context) (*auto.Wiring, error) {
	config, err := a.config()
	if err != nil || a.wiring != nil {
		return a.wiring, err
	}
	if a.flags.Lookup("lock-timeout") == nil {
		// A command that never takes the lock records no run, so it need not ask the cloud who we are.
		config.Options.Origin = new(liveness.DetectOrigin(os.Getenv))
	}
	a.wiring, err = config.Connect(ctx)
	return a.wiring, err
}

func (a *app) openStore(ctx context.Context) (store.Store, error) {
	wiring, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	return wiring.Store()
}

// runnerForRecords is [app.runner] for a command that runs no Terraform, and so may have none.
func (a *app) runnerForRecords(ctx context.Context) (*safeapply.Runner, error) {
	runner, err := a.runner(ctx)
	if !errors.Is(err, safeapply.ErrBinary) || a.flags.Changed("backend-config") {
		return runner, err
	}
	opts := a.wiring.Options
	opts.Binary, err = os.Executable() // a runner needs one, though only backend settings could make it run that
	if err != nil {
		return nil, err
	}
	return safeapply.New(a.dir, &opts)
}

// options returns what the flags, variables and files ask for. Progress goes to stderr.
func (a *app) options(ctx context.Context, groups ...flagGroup) (*safeapply.Options, error) {
	wiring, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	wiring.Options.Output = a.stderr.blocking()
	wiring.Options.OnEvent = a.shown.note
	wiring.Options.OutputTimeout = forever
	for _, group := range groups {
		if err := group.apply(wiring); err != nil {
			return nil, err
		}
	}
	return &wiring.Options, nil
}

func (a *app) runner(ctx context.Context) (*safeapply.Runner, error) {
	opts, err := a.options(ctx)
	if err != nil {
		return nil, err
	}
	return safeapply.New(a.dir, opts)
}

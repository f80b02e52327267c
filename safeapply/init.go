package safeapply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/wait"
	"github.com/tfsafe/tfsafe/statelock"
)

// Init runs `terraform init`. Other calls do so themselves when the directory was
// never initialised, and when modules, providers or the backend settings in
// [Options] have changed. opts may be nil.
//
// Backend settings in opts initialise the directory itself, as Terraform would,
// and the runner then keeps that backend whatever happens to the directory.
func (r *Runner) Init(ctx context.Context, opts *InitOptions) error {
	if r.opts.Backend != "" {
		return ErrNoCheckout
	}
	out := r.newReporter()
	defer out.drain(ctx) //nolint:errcheck // there is no result to put it in
	opts = cmp.Or(opts, &InitOptions{})
	args := tfcli.InitArgs{
		Backend: tfcli.BackendSettings{Values: maps.Clone(opts.BackendConfig), Files: slices.Clone(opts.BackendConfigFiles)},
		Upgrade: opts.Upgrade, Reconfigure: opts.Reconfigure,
	}
	if args.Backend.Empty() {
		tf, err := r.terraform.WithBackend(r.backendSettings())
		if err != nil {
			return err
		}
		return r.claimingInit(ctx, out, func() error { return runInit(ctx, out, tf, args) })
	}
	return r.claimingInit(ctx, out, func() error {
		if err := runInit(ctx, out, r.terraform, args); err != nil {
			return err
		}
		own, err := r.terraform.WithBackend(args.Backend)
		if err == nil {
			err = own.AdoptBackend()
		}
		if err == nil {
			r.settings.Store(&args.Backend)
		}
		return err
	})
}

func (r *Runner) backendSettings() tfcli.BackendSettings { return *r.settings.Load() }

func (r *Runner) initIfNeeded(ctx context.Context, out *reporter) error {
	if r.isDropIn() {
		return nil
	}
	tf, err := r.terraform.WithBackend(r.backendSettings())
	if err != nil {
		return err
	}
	if needed, err := tf.NeedsInit(); !needed {
		return err
	}
	return r.claimingInit(ctx, out, func() error {
		// Whoever had the directory may have initialised it.
		if needed, err := tf.NeedsInit(); !needed {
			return err
		}
		return runInit(ctx, out, tf, tfcli.InitArgs{})
	})
}

// installMends reports whether a command failed for want of an init that we may run.
func (r *Runner) installMends(err error) bool {
	return err != nil && tfcli.AdvisesInit(err) && r.mayInstall(err.Error())
}

// shouldInstall is [Runner.installMends] for a plan or an apply.
func (c *call) shouldInstall(end outcome.Ending) bool {
	var complaint strings.Builder
	for _, d := range end.Errors {
		complaint.WriteString(d.String())
	}
	return end.Refusal == outcome.NotInstalled && c.runner.mayInstall(complaint.String())
}

func (r *Runner) mayInstall(complaint string) bool {
	return !r.isDropIn() && !r.terraform.InitWouldHide(complaint)
}

// install runs init for a Terraform that found a module or a provider missing. Init itself refuses an edited backend block.
func (r *Runner) install(ctx context.Context, out *reporter, tf *tfcli.CLI) error {
	out.Notice("Modules or providers have changed since the directory was initialised. Initialising it again.")
	return r.claimingInit(ctx, out, func() error { return runInit(ctx, out, tf, tfcli.InitArgs{}) })
}

func (c *call) install(ctx context.Context) error {
	return c.runner.install(ctx, c.out, c.session.Terraform)
}

// claimingInit runs init once no other is under way here.
func (r *Runner) claimingInit(ctx context.Context, out *reporter, init func() error) error {
	// There is no state yet, and so no history to measure a timeout by.
	limit := cmp.Or(r.opts.LockTimeout, r.opts.MaxWait)
	release, err := wait.Claim(ctx, limit, out.Notice, r.terraform.InitClaims()...)
	if gaveUp, ok := errors.AsType[*wait.GaveUpError](err); ok {
		return lockErrorOf(gaveUp)
	}
	if err != nil {
		return err
	}
	defer release()
	return init()
}

func runInit(ctx context.Context, out *reporter, tf *tfcli.CLI, args tfcli.InitArgs) error {
	exit, err := tf.Init(ctx, args, tfcli.Watcher{Message: out.Relay, Warn: out.Warn})
	if err != nil || exit.Code == 0 {
		return err
	}
	// Some backends lock to create an empty state.
	if d := statelock.Diagnose(exit.Stderr()); d.Found && d.Kind != statelock.Other {
		return &LockError{Kind: d.Kind, Lock: d.Lock, detail: d.Message}
	}
	failure := newTerraformError(ctx, "init", exit, nil)
	if strings.Contains(strings.Join(strings.Fields(exit.Stderr()), " "), "text file busy") {
		return fmt.Errorf("a provider in the plugin cache is in use, and Terraform installs it again where there is no dependency lock file; "+
			"commit .terraform.lock.hcl, or do not share TF_PLUGIN_CACHE_DIR: %w", failure)
	}
	return failure
}

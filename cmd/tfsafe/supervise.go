package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/tfsafe/tfsafe/auto"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/safeapply"
)

// runFlags say where an apply runs, and how it is listed.
type runFlags struct {
	supervise, detach, storeLog bool
	actor                       string
	labels                      []string
}

func (f *runFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.supervise, "supervise", false, "run in a process that carries on if this command is killed, and follow it")
	flags.BoolVar(&f.detach, "detach", false, "as --supervise, but print the run's ID and return")
	flags.BoolVar(&f.storeLog, "store-log", false, "keep the masked log in the store, to attach to from other machines")
	flags.StringVar(&f.actor, "actor", "", "the `name` to list the run under (default: whoever started the CI job, or user@host)")
	flags.StringArrayVar(&f.labels, "label", nil, "list the run with this `NAME=VALUE` (repeatable)")
}

func (f *runFlags) apply(w *auto.Wiring) error {
	if f.detach && (os.Getenv("RUNNER_ENVIRONMENT") == "github-hosted" || os.Getenv("CI_DISPOSABLE_ENVIRONMENT") == "true") {
		return usagef("this machine ends with its job, and would take a detached apply with it; use --supervise, which waits for the apply")
	}
	w.Options.StoreLog = f.storeLog
	w.Options.Actor = f.actor
	w.Options.Labels = map[string]string{}
	for _, label := range f.labels {
		name, value, ok := strings.Cut(label, "=")
		if !ok || name == "" {
			return usagef("--label takes NAME=VALUE")
		}
		w.Options.Labels[name] = value
	}
	return nil
}

// applyIn runs an apply where the flags say: here, or in the supervisor that start hands it to.
func (a *app) applyIn(ctx context.Context, f *runFlags, opts *safeapply.Options,
	here func(*safeapply.Runner) (*safeapply.Result, error), start func(*safeapply.Runner) (*safeapply.Handle, error),
) error {
	if f.detach {
		opts.Output = a.stderr.blocking() // stdout is for the ID
		opts.OnEvent = nil
	} else {
		defer a.showLiveLine(ctx)()
		opts.OnEvent = a.stdout.live.before(opts.OnEvent)
	}
	runner, err := a.streamRunner(opts)
	if err != nil {
		return err
	}
	if !f.supervise && !f.detach {
		return a.conclude(here(runner))
	}
	run, err := start(runner)
	if err != nil {
		return err
	}
	fmt.Fprintln(a.stderr, "tfsafe: The run carries on without this command. To follow it: "+plain.Text(a.command("attach "+run.ID())))
	if !f.detach {
		return a.conclude(a.seeThrough(ctx, run))
	}
	a.printed = true
	if a.json {
		return plain.JSON(a.stdout).Encode(lastLine{Type: "detached", RunID: run.ID()})
	}
	_, err = fmt.Fprintln(a.stdout, run.ID())
	return err
}

// seeThrough follows a run that we started to its end. A signal stops the run, and not the following.
func (a *app) seeThrough(ctx context.Context, run *safeapply.Handle) (*safeapply.Result, error) {
	lasting, stopFollowing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopFollowing()
	cancelled := make(chan struct{})
	spare := context.AfterFunc(ctx, func() {
		defer close(cancelled)
		// Its own supervisor gets the signal whatever this returns.
		_ = run.Cancel(lasting, safeapply.CancelRequest{By: "a signal", Reason: "the command that started the run was told to stop"})
	})
	printed := make(chan error, 1)
	go func() { printed <- a.printEvents(lasting, run, 0) }()

	result, err := run.Wait(lasting)
	outputErr := await(ctx.Done(), func() error { return <-printed })
	if result != nil {
		result.OutputErr = outputErr
	}
	if !spare() {
		// So that the audit trail has the result.
		select {
		case <-cancelled:
		case <-time.After(signalGrace):
		}
	}
	return result, err
}

// printEvents prints a run's events, as the run itself would have, until it ends.
func (a *app) printEvents(ctx context.Context, run *safeapply.Handle, after int64) error {
	out := a.stdout.blocking()
	for e, err := range run.Events(ctx, after) {
		a.stdout.live.note(e)
		switch {
		case err != nil:
		case a.json:
			err = plain.JSON(out).Encode(e)
		case e.Message != "" && !a.shown.repeats(e):
			a.shown.note(e)
			_, err = fmt.Fprintln(out, plain.Text(e.Message)) // a log in the store may be anyone's
		}
		if err != nil {
			return err
		}
	}
	return nil
}

package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/auto"
)

// execute runs one command line and returns its exit code.
func execute(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	auto.Supervise()
	a := &app{stdin: stdin, stdout: &outlet{w: stdout, signalled: ctx.Done()}, stderr: &outlet{w: stderr, signalled: ctx.Done()}}
	defer a.close()
	root := newRootCommand(a)
	root.SetArgs(args)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !a.started {
		a.json = asksForJSON(args)
		err = usageError{err}
	}
	return a.finish(ctx, cmd, err)
}

func newRootCommand(a *app) *cobra.Command {
	root := newGroup("tfsafe", "Terraform and OpenTofu applies that are safe to automate",
		newRunCommand(a),
		newPlanCommand(a),
		newApplyCommand(a),
		newRunsCommand(a),
		newAttachCommand(a),
		newCancelCommand(a),
		newInitCommand(a),
		newDriftCommand(a),
		newTimeoutCommand(a),
		newStatusCommand(a),
		newStatesCommand(a),
		newExplainCommand(a),
		newUnlockCommand(a),
		newHoldCommand(a),
		newRecoverCommand(a),
		newAuditCommand(a),
		newStoreCommand(a),
		newChangeCommand(a),
		newDoctorCommand(a),
		newVersionCommand(a),
		newDropInCommand(),
		newShowCommand(a),
		newOutputCommand(a),
	)
	root.SilenceErrors = true
	root.SilenceUsage = true
	a.register(root.PersistentFlags())
	root.PersistentPreRunE = a.accept
	root.SetFlagErrorFunc(rewordFlagError)
	rewordArgumentErrors(root)
	return root
}

// newGroup returns a command that only holds others.
func newGroup(name, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{Use: name, Short: short, Args: cobra.ArbitraryArgs, RunE: nameACommand}
	group.AddCommand(commands...)
	return group
}

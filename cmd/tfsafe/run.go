package main

import (
	"bufio"
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tfsafe/tfsafe/safeapply"
)

func newRunCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "run", Short: "Wait your turn, plan, approve, and apply that plan", Args: cobra.NoArgs}
	var plan planFlags
	groups := registerAll(cmd.Flags(), &plan, &variableFlags{}, &lockFlags{}, &changeFlags{}, &policyFlags{}, &probeFlags{forRun: true})
	autoApprove := cmd.Flags().Bool("auto-approve", false, "apply without asking; required without a terminal")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if stdin, isFile := a.stdin.(*os.File); !*autoApprove && (!isFile || !term.IsTerminal(int(stdin.Fd()))) {
			return usagef("there is no terminal to ask at; pass --auto-approve, or use `tfsafe plan` and `tfsafe apply`")
		}
		opts, err := a.streamOptions(cmd.Context(), groups...)
		if err != nil {
			return err
		}
		if !*autoApprove {
			opts.Approve = a.ask
		}
		runner, err := safeapply.New(a.dir, opts)
		if err != nil {
			return err
		}
		return a.conclude(runner.Run(cmd.Context(), &plan.PlanOptions))
	}
	return cmd
}

func (a *app) ask(ctx context.Context, plan *safeapply.Plan) error {
	line(a.stderr, "\nApply this plan (%s) to %s? Only \"yes\" will do.", plan.Summary, plan.State)
	answer := make(chan string, 1)
	go func() {
		text, _ := bufio.NewReader(a.stdin).ReadString('\n') // no answer is not yes
		answer <- strings.TrimSpace(text)
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case text := <-answer:
		if text != "yes" {
			return errors.New(`the answer was not "yes"`)
		}
		return nil
	}
}

package main

import (
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tfsafe/tfsafe/safeapply"
)

const noLockHelp = "take no lock, wait for nobody and need no write access"

func newPlanCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "plan --out FILE", Short: "Save a plan and its manifest, for `tfsafe apply`", Args: cobra.NoArgs}
	var flags planFlags
	groups := registerAll(cmd.Flags(), &flags)
	addApplySettings(cmd.Flags())
	cmd.Flags().StringVar(&flags.Out, "out", "", "save the plan in this `file`, and its manifest in FILE.tfsafe.json")
	cmd.Flags().StringArrayVar(&flags.Bind, "bind", nil,
		"refuse the apply if this file or folder has changed; a `path` relative to --dir (repeatable)")
	after := cmd.Flags().StringArray("after", nil,
		"refuse the apply if the outputs of this root module have changed; `DIR[:WORKSPACE]`, relative to --dir (repeatable)")
	cmd.Flags().BoolVar(&flags.NoLock, "no-lock", false, noLockHelp)
	detailed := cmd.Flags().Bool("detailed-exitcode", false, "exit 2 if the plan has changes")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if flags.Out == "" {
			return usagef("say where to save the plan, with --out FILE")
		}
		opts, err := a.streamOptions(cmd.Context(), groups...)
		if err != nil {
			return err
		}
		runner, err := a.streamRunner(opts)
		if err != nil {
			return err
		}
		flags.CheckPolicy = true
		for _, text := range *after {
			flags.After = append(flags.After, parseUpstream(text))
		}
		plan, err := runner.Plan(cmd.Context(), &flags.PlanOptions)
		err = flags.advise(err)
		if plan != nil {
			a.stdout.lose(plan.OutputErr)
		}
		if plan != nil && a.json {
			a.printLast(lastLine{Plan: plan}, err)
		}
		if err == nil && *detailed && plan.Summary.HasChanges {
			return exitError(exitChanges)
		}
		return err
	}
	return cmd
}

func parseUpstream(text string) safeapply.Upstream {
	drive := filepath.VolumeName(text)
	dir, workspace, _ := strings.Cut(text[len(drive):], ":")
	return safeapply.Upstream{Dir: drive + dir, Workspace: workspace}
}

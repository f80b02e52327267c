package main

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"

	tfjson "github.com/hashicorp/terraform-json"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tfsafe/tfsafe/internal/settings"
	"github.com/tfsafe/tfsafe/safeapply"
)

type shownPlan struct {
	Plan     *safeapply.Plan `json:"plan"`
	Diff     string          `json:"diff,omitempty"`
	Markdown string          `json:"markdown,omitempty"`
	// Contents hold sensitive values in clear.
	Contents *tfjson.Plan `json:"contents,omitempty"`
}

func newShowCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "show FILE", Short: "Show a saved plan, as a diff or as Markdown", Args: cobra.ExactArgs(1)}
	addSettings(cmd.Flags(), settings.Terraform)
	markdown := cmd.Flags().Bool("markdown", false, "print Markdown, for a pull request's comment or a job's summary")
	maxBytes := cmd.Flags().Uint("max-bytes", 65_000, "cut the Markdown to `N` bytes")
	cmd.Flags().Bool("show-sensitive", false, "with --json, add Terraform's own JSON, which holds sensitive values in clear")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case *maxBytes == 0:
			return usagef("--max-bytes must be above zero")
		case a.wasTyped("max-bytes") && !*markdown:
			return usagef("--max-bytes needs --markdown")
		case a.showsSensitive() && (!a.json || *markdown):
			return usagef("--show-sensitive needs --json, and no --markdown")
		}
		ctx := cmd.Context()
		runner, err := a.runner(ctx)
		if err != nil {
			return err
		}
		var shown shownPlan
		shown.Plan, err = runner.LoadPlan(ctx, args[0])
		if err != nil {
			return err
		}
		if *markdown {
			shown.Markdown, err = shown.Plan.Markdown(ctx, &safeapply.MarkdownOptions{Title: titleOf(a.dir), MaxBytes: int(min(*maxBytes, 1<<30))})
		} else {
			shown.Diff, err = shown.Plan.Diff(ctx)
		}
		if err == nil && a.showsSensitive() {
			shown.Contents, err = shown.Plan.JSON(ctx)
		}
		if err != nil {
			return err
		}
		return a.print(shown, shown.write)
	}
	return cmd
}

// titleOf tells a repository's stacks apart. An absolute path would say more about the machine.
func titleOf(dir string) string {
	dir = filepath.Clean(dir)
	if dir == "." || !filepath.IsLocal(dir) {
		return ""
	}
	return filepath.ToSlash(dir)
}

func (s shownPlan) write(w io.Writer) {
	if s.Markdown != "" {
		fmt.Fprint(w, s.Markdown)
		return
	}
	plan := s.Plan
	fmt.Fprint(w, s.Diff+"\n\n")
	field(w, "Plan:", plan.Summary.String())
	field(w, "State:", plan.State.String())
	field(w, "Digest:", plan.Digest)
	if plan.Uncommitted {
		field(w, "Commit:", plan.Commit+", with uncommitted changes")
	} else {
		field(w, "Commit:", plan.Commit)
	}
	for _, path := range plan.Bind {
		field(w, "Binds:", path)
	}
	for _, upstream := range plan.After {
		field(w, "After:", upstream.Dir+" (workspace "+upstream.Workspace+")")
	}
	field(w, "Refused:", string(plan.Refused))
}

func (a *app) wasTyped(name string) bool {
	return slices.ContainsFunc(a.typed, func(flag *pflag.Flag) bool { return flag.Name == name })
}

func (a *app) showsSensitive() bool {
	asked, _ := a.flags.GetBool("show-sensitive") // both commands have the flag
	return asked
}

package tfcli

import (
	"context"
	"io"
	"strings"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/redact"
)

// A DiffStyle says how a plan is shown.
type DiffStyle struct {
	Color bool
	// Sensitive is OpenTofu's -show-sensitive. Nothing is then masked.
	Sensitive bool
}

// ShowText is [CLI.Diff] for a log.
func (c *CLI) ShowText(ctx context.Context, planFile string) (string, error) {
	text, err := c.Diff(ctx, planFile, DiffStyle{})
	return strings.TrimRight(text, "\n"), err
}

// Diff returns what `terraform show` prints for a saved plan, with known secrets masked.
// Without the launcher, it has the default style.
func (c *CLI) Diff(ctx context.Context, planFile string, style DiffStyle) (string, error) {
	var text string
	show := func(ctx context.Context, tf *tfexec.Terraform) (err error) {
		text, err = tf.ShowPlanFileRaw(ctx, planFile)
		return err
	}
	cmd := command{name: "show", request: Request{Plan: planFile}, reply: into(&text)}
	if style != (DiffStyle{}) {
		cmd.shortcut = &shortcut{call: func(ctx context.Context, tf *tfexec.Terraform, _ io.Writer) error { return show(ctx, tf) }}
		cmd.launchScript = style.launchScript(planFile)
	}
	if err := c.quietly(ctx, cmd, show); err != nil {
		return "", err
	}
	if style.Sensitive {
		return plain.Colored(text), nil
	}
	// The plan's own secrets cost a command. Where one is in a change, the text says "(sensitive value)".
	if !c.learnPriorState(planFile) || strings.Contains(text, "sensitive") {
		if err := c.LearnPlan(ctx, planFile); err != nil {
			return "", err
		}
	}
	return maskColored(text, c.KnownSecrets()), nil
}

// launchScript replaces the arguments, since terraform-exec always passes -no-color.
func (s DiffStyle) launchScript(planFile string) string {
	script := "set -- show "
	if !s.Color {
		script += "-no-color "
	}
	if s.Sensitive {
		script += "-show-sensitive "
	}
	return script + plain.Word(planFile)
}

// A colour code can split a secret, so secrets are also looked for without those. A line that has one loses its colours.
func maskColored(text string, r *redact.Redactor) string {
	text = r.Redact(text)
	bare := plain.Strip(text)
	if bare == text {
		return plain.Text(text)
	}
	colored := strings.Split(plain.Colored(text), "\n")
	masked := strings.Split(plain.Text(r.Redact(bare)), "\n")
	for i := range masked {
		if len(colored) == len(masked) && plain.Strip(colored[i]) == masked[i] {
			masked[i] = colored[i]
		}
	}
	return strings.Join(masked, "\n")
}

package tfcli

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// Editors are the commands that write state without a plan, as TF_CLI_ARGS_ spells them.
var Editors = []string{"import", "refresh", "taint", "untaint", "state_mv", "state_rm", "state_push", "state_replace_provider"}

// Lend returns an instance for commands of the caller's own, with this CLI's
// backend, workspace, environment and variables. It is good until cleanUp.
func (c *CLI) Lend(ctx context.Context, userAgent string) (_ *tfexec.Terraform, cleanUp func(), err error) {
	version, err := c.Version(ctx)
	if err != nil {
		return nil, nil, err
	}
	tf, err := c.newInstance()
	if err != nil {
		return nil, nil, err
	}
	files, removeFiles, err := c.varFiles(c.variables)
	if err != nil {
		return nil, nil, err
	}
	cmd := command{name: "lent", userAgent: userAgent, env: map[string]string{}}
	// Only OpenTofu is known to take variables in all of them, for its encryption and backends.
	takesAll := version.Product == tfmsg.OpenTofu && version.AtLeast("", "1.8.0")
	for _, editor := range Editors {
		if name := "TF_CLI_ARGS_" + editor; len(files) > 0 && (takesAll || slices.Contains([]string{"import", "refresh"}, editor)) {
			cmd.env[name] = c.env[name]
			for _, file := range files {
				cmd.env[name] += " " + plain.Word("-var-file="+file)
			}
		}
	}
	undo, err := c.configure(ctx, tf, cmd, record.NewID())
	if err != nil {
		removeFiles()
		return nil, nil, err
	}
	cleanUp = func() { undo(); removeFiles() }
	if err := c.passLogging(tf); err != nil {
		cleanUp()
		return nil, nil, err
	}
	return tf, cleanUp, nil
}

package tfcli

import (
	"cmp"
	"context"
	"slices"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/statelock"
)

// InWorkspace returns a CLI that stays in workspace, whatever is selected later.
func (c *CLI) InWorkspace(workspace string) *CLI {
	pinned := *c
	pinned.pinned = workspace
	return &pinned
}

// chosenWorkspace is the one that the caller asked for, if any.
func (c *CLI) chosenWorkspace() string { return cmp.Or(c.workspace, c.env["TF_WORKSPACE"]) }

// wantedWorkspace returns the workspace that commands use, and whether Terraform has to be told.
func (c *CLI) wantedWorkspace() (name string, mustPass bool, err error) {
	selected, err := tfconfig.SelectedWorkspace(c.dataDir())
	name = cmp.Or(c.pinned, c.chosenWorkspace(), selected)
	// Provisioners expect to see a chosen workspace, and our own data directories select none.
	isExpected := name != statelock.DefaultWorkspace && (c.chosenWorkspace() != "" || c.ownDataDir != "")
	return name, name != selected || isExpected, err
}

// HasWorkspace reports whether the backend lists a workspace. It creates none.
func (c *CLI) HasWorkspace(ctx context.Context, name string) (bool, error) {
	names, err := c.Workspaces(ctx)
	return slices.Contains(names, name), err
}

// Workspaces lists the backend's workspaces.
func (c *CLI) Workspaces(ctx context.Context) (names []string, err error) {
	list := func(ctx context.Context, tf *tfexec.Terraform) (err error) {
		names, _, err = tf.WorkspaceList(ctx)
		return err
	}
	err = c.InWorkspace(statelock.DefaultWorkspace).quietly(ctx, command{name: "workspace list"}, list)
	return names, err
}

package safeapply_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/tfsafe/tfsafe/internal/faketf"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

// On gcs, an init alone would create the state.
func TestShowingAMissingStateRunsNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "main.tf"), []byte("terraform {\n  backend \"gcs\" { bucket = \"b\" }\n}\n"), 0o600))
	empty := func(context.Context, *statelock.Backend) (statelock.Inspector, error) { return &faketf.Stack{}, nil }
	notAProgram := filepath.Join(t.TempDir(), "terraform.exe")
	must(t, os.WriteFile(notAProgram, nil, 0o700))
	for workspace, want := range map[string]error{"default": nil, "mistyped": safeapply.ErrNoWorkspace} {
		runner, err := safeapply.New(dir, &safeapply.Options{Binary: notAProgram, Inspector: empty, Workspace: workspace})
		must(t, err)
		state, err := runner.Show(t.Context(), nil)
		wantError(t, err, want)
		if err == nil && state.Values != nil {
			t.Errorf("state = %+v", state)
		}
	}
}

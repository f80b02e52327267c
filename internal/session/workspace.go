package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/tfsafe/tfsafe/statelock"
)

// ErrNoWorkspace means that the backend has no workspace of the given name.
var ErrNoWorkspace = errors.New("there is no such workspace")

// CheckWorkspace returns [ErrNoWorkspace] if the backend says that the state's
// workspace does not exist. On most backends, any Terraform command that opens
// the state would create it. A backend that cannot list them says nothing.
func (s *Session) CheckWorkspace(ctx context.Context) error {
	if s.Terraform == nil || s.State.Workspace == statelock.DefaultWorkspace {
		return nil
	}
	if reader, ok := s.Inspector.(statelock.StateReader); ok {
		if state, err := reader.ReadState(ctx); err == nil && state != nil {
			return nil // which spares a command
		}
	}
	if exists, err := s.Terraform.HasWorkspace(ctx, s.State.Workspace); err == nil && !exists {
		return fmt.Errorf("%w as %q in the %s backend; check the name with `terraform workspace list`",
			ErrNoWorkspace, s.State.Workspace, s.State.Backend)
	}
	return ctx.Err()
}

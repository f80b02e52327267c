package attempt

import (
	"bytes"
	"context"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/statelock"
)

// A MigrationEnd is the part that a state has in an `init` that copies one to another.
type MigrationEnd string

// The ends.
const (
	Source      MigrationEnd = "source"
	Destination MigrationEnd = "destination"
)

// metAnotherWriter reports whether a migration may have lost its lock, which Terraform does
// not say. It may have if a writer has the lock as it ends, if the source has changed, or if
// the destination was written after the migration's lock had gone. lock may be nil.
func (e *edit) metAnotherWriter(ctx context.Context, a *attempt, lock *statelock.Lock, stateAtRelease *[]byte) bool {
	if lock != nil && holder.MayWrite(lock) {
		return true
	}
	expected := stateAtRelease
	if e.Migration == Source && e.before != nil {
		expected = &e.before
	}
	if expected == nil {
		return false
	}
	now, err := a.pullState(ctx)
	return err == nil && !bytes.Equal(now, *expected)
}

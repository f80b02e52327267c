package session

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/statelock"
)

// checksIDAtomically lists the backends where `terraform force-unlock` cannot
// remove a lock other than the one named.
var checksIDAtomically = []statelock.BackendType{statelock.GCS, statelock.Azure, statelock.Kubernetes, "oci"}

// A contender stands in for a missing inspector: it has Terraform try the lock,
// and reads the error. That is too slow and intrusive for waiting.
type contender struct {
	tf      *tfcli.CLI
	backend statelock.BackendType
}

// JudgeByAnyMeans returns a judge that can always read the lock: without an
// inspector, Terraform tries it. That needs a checkout.
func (s *Session) JudgeByAnyMeans(ctx context.Context) (holder.Judge, error) {
	judge := s.Judge
	switch {
	case s.Inspector != nil:
		return judge, nil
	case s.Terraform == nil:
		return judge, fmt.Errorf("the lock of %s cannot be read without a checkout: %w", s.State, s.NoInspector)
	}
	judge.Inspector = contender{tf: s.Terraform, backend: s.State.Backend}
	return judge, s.CheckWorkspace(ctx)
}

func (c contender) Inspect(ctx context.Context) (*statelock.Lock, error) {
	d, err := c.tf.TryLock(ctx)
	switch {
	case d == nil:
		return nil, err
	case d.Kind != statelock.Contention:
		return nil, &tfcli.LockError{Diagnosis: *d}
	}
	return cmp.Or(d.Lock, &statelock.Lock{}), nil
}

func (c contender) Remove(ctx context.Context, id string) error {
	if !slices.Contains(checksIDAtomically, c.backend) {
		return fmt.Errorf("%w: on %s, `terraform force-unlock` may remove another holder's lock, or only pretend to work. "+
			"Configure an inspector; on consul and pg, the lock frees itself once its holder is gone", statelock.ErrNotRemovable, c.backend)
	}
	err := c.tf.ForceUnlock(ctx, id)
	if err == nil {
		return nil
	}
	lock, inspectErr := c.Inspect(ctx)
	switch {
	case inspectErr != nil:
	case lock == nil:
		return statelock.ErrNotLocked
	case lock.ID != id:
		return statelock.ErrReplaced
	}
	return err
}

package holder

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/proc"
)

// ErrLeftovers means that a dead run's provider plugins could not be ended.
var ErrLeftovers = errors.New("provider plugins of a dead run are still there, and could yet finish a create")

// Leftovers returns the provider plugins on this machine that outlived the runs'
// Terraform. A plugin never notices that, and stays for ever. It cannot write
// state, but it can finish a create that it was given.
func Leftovers(runs ...ledger.Attempt) (found []proc.Member) {
	for _, run := range runs {
		terraform := proc.ID(run.Terraform)
		if terraform.Fate() != proc.Exited {
			continue
		}
		plugins, others, _ := terraform.Survivors(run.ProcessGroup) // what we cannot see, the process probe reports
		// The group's number may have gone to a later Terraform, whose plugins have a parent.
		found = append(found, slices.DeleteFunc(plugins, func(plugin proc.Member) bool {
			return slices.ContainsFunc(others, func(m proc.Member) bool { return m.PID == plugin.Parent })
		})...)
	}
	return found
}

// EndLeftovers ends the [Leftovers] of every open run, or returns [ErrLeftovers].
func (j Judge) EndLeftovers(ctx context.Context) error {
	runs, err := j.Ledger.OpenAttempts(ctx)
	if err != nil {
		return err
	}
	return End(ctx, Leftovers(runs...))
}

// End kills plugins, each by its PID and start time, and waits until they are gone.
func End(ctx context.Context, plugins []proc.Member) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, plugin := range plugins {
		err := plugin.Signal(syscall.SIGKILL)
		for err == nil && !plugin.Gone() {
			time.Sleep(5 * time.Millisecond)
			err = ctx.Err()
		}
		if !plugin.Gone() {
			return fmt.Errorf("%w: PID %d (%v). End it as its owner, and try again", ErrLeftovers, plugin.PID,
				err) //nolint:errorlint // our deadline is not the caller's
		}
	}
	return nil
}

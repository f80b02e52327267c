package safeapply

import (
	"fmt"
	"strconv"

	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/statelock"
)

// SaveState says when Terraform saves state during an apply. Left alone, it saves only when a resource
// finishes 20 seconds or more after the last save, so a machine that vanishes takes finished work with it.
// A TF_STATE_PERSIST_INTERVAL in the environment wins over every value.
type SaveState string

// The values. The zero value is SaveAuto.
const (
	// SaveAuto is SaveEach where that is known to work and costs little: on s3, azurerm, pg and
	// OpenTofu's local backend, for up to 200 writes and 100 MB in one apply.
	SaveAuto SaveState = "auto"
	// SaveEach saves after each resource. It rests on an overflow that upstream does not support.
	SaveEach SaveState = "each"
	// SaveTerraform leaves it to Terraform.
	SaveTerraform SaveState = "terraform"
)

const (
	persistVariable = "TF_STATE_PERSIST_INTERVAL"
	// Both engines refuse an interval under 20 seconds, and then multiply it by a second with no upper
	// check. This is the least that wraps to a negative duration, so that every save is overdue.
	alwaysOverdue = "9223372037"

	maxSaves      = 200
	maxSavedBytes = 100 << 20
	// bytesPerCreate is a generous guess at what one more resource adds to a state.
	bytesPerCreate = 4 << 10
)

func (s SaveState) validate() error {
	switch s {
	case "", SaveAuto, SaveEach, SaveTerraform:
		return nil
	}
	return fmt.Errorf("safeapply: SaveState is %q, and must be auto, each or terraform", string(s))
}

// saving is what decides whether an apply saves each resource.
type saving struct {
	version tfmsg.Version
	backend statelock.BackendType
	changes []outcome.Change
	// stateBytes is the size of the state before the apply.
	stateBytes int
}

// environment returns the variables that an apply needs. getenv reads those that it has already.
func (s SaveState) environment(apply saving, getenv func(string) string) map[string]string {
	// A 32-bit build cannot parse the number.
	if s == SaveTerraform || getenv(persistVariable) != "" || strconv.IntSize < 64 {
		return nil
	}
	if s == SaveEach || apply.isKnownToWork() && apply.isOwnStorage() && apply.isWithinBudget() {
		return map[string]string{persistVariable: alwaysOverdue}
	}
	return nil
}

// isKnownToWork ends at the last releases that were tested. A later one might take the number to mean never.
func (s saving) isKnownToWork() bool {
	return s.version.AtLeast("1.9.0", "1.8.0") && !s.version.AtLeast("1.16.0", "1.12.0")
}

// isOwnStorage leaves out services that others share, Cloud Storage, which takes about one write
// a second to an object, and Terraform's local backend, which saves each resource anyway.
func (s saving) isOwnStorage() bool {
	return s.backend == statelock.S3 || s.backend == statelock.Azure || s.backend == statelock.Postgres ||
		s.backend == statelock.Local && s.version.Product == tfmsg.OpenTofu
}

func (s saving) isWithinBudget() bool {
	var saves, creates int
	for _, change := range s.changes {
		saves++
		if change.Action == tfmsg.Replace {
			saves++
		}
		if change.Action == tfmsg.Create {
			creates++
		}
	}
	// The state grows as it goes, so the average save has half of what is new.
	return saves <= maxSaves && saves*(s.stateBytes+creates*bytesPerCreate/2) <= maxSavedBytes
}

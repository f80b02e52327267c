//go:build !linux

package proc

import (
	"errors"
	"os"
)

// Self returns the calling process, with too little detail to follow it.
func Self() ID {
	host, _ := os.Hostname()
	return ID{Host: host, PID: os.Getpid()}
}

// Fate is always [OutOfSight].
func (ID) Fate() Fate { return OutOfSight }

// Group is not supported.
func (ID) Group() ([]Member, error) { return nil, errors.ErrUnsupported }

// Child is not supported.
func Child(string) (ID, bool) { return ID{}, false }

// Interrupt is not supported.
func (ID) Interrupt() error { return errors.ErrUnsupported }

// KillGroup is not supported.
func (ID) KillGroup() error { return errors.ErrUnsupported }

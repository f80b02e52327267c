//go:build !unix

package statelock

import (
	"errors"
	"fmt"
)

func newLocalInspector(*Backend) (Inspector, error) {
	return nil, fmt.Errorf("%w for the local backend on this operating system", ErrNoInspector)
}

func fileLockHolder(string) (int, bool, error) { return 0, false, errors.ErrUnsupported }

//go:build unix

package statelock

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

func newLocalInspector(b *Backend) (Inspector, error) {
	return localInspector{path: b.State().Location}, nil
}

// fileLockHolder tests for Terraform's fcntl lock, which flock(2) does not see.
func fileLockHolder(path string) (pid int, held bool, err error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, false, nil
	}
	if err != nil {
		return 0, false, err
	}
	defer f.Close()
	query := syscall.Flock_t{Type: syscall.F_WRLCK}
	if err := syscall.FcntlFlock(f.Fd(), syscall.F_GETLK, &query); err != nil {
		return 0, false, fmt.Errorf("testing the lock on %s: %w", path, err)
	}
	return int(query.Pid), query.Type != syscall.F_UNLCK, nil
}

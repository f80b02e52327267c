package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/tfsafe/tfsafe/internal/durable"
)

// Writers to one directory exclude each other with a lock file in it. Whoever
// empties a directory removes it, so the functions here allow for a directory
// or a lock file that vanishes at any moment.

const (
	lockName  = ".lock"
	lockRetry = 2 * time.Millisecond
	// A dangling link looks like a directory that keeps vanishing, so the tries are bounded.
	stageTries = 100
	// An empty directory is harmless, and not worth a long wait for a stuck writer.
	removalTimeout = time.Second
)

var errDirGone = errors.New("the directory is gone")

// stage writes value to a hidden file in dir, which then cannot be removed.
func stage(dir string, value []byte) (staged string, err error) {
	for range stageTries {
		staged, err = durable.Stage(dir, value)
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return staged, err
}

// lockDir takes dir's lock. The last holder may have removed the file after we
// opened it, and a lock on a removed file excludes nobody, so it checks.
func lockDir(ctx context.Context, dir string) (*flock.Flock, error) {
	for {
		lock := flock.New(filepath.Join(dir, lockName))
		_, err := lock.TryLockContext(ctx, lockRetry)
		if errors.Is(err, fs.ErrNotExist) {
			err = errDirGone
		}
		if err != nil {
			return nil, fmt.Errorf("locking %s: %w", dir, err)
		}
		held, heldErr := lock.Stat()
		named, namedErr := os.Stat(lock.Path())
		if os.SameFile(held, named) {
			return lock, nil
		}
		if errors.Is(namedErr, fs.ErrNotExist) {
			namedErr = nil
		}
		if err := errors.Join(heldErr, namedErr, lock.Unlock()); err != nil {
			return nil, fmt.Errorf("locking %s: %w", dir, err)
		}
	}
}

// syncNearest syncs dir or, if that has been removed, what held it.
func syncNearest(dir string) error {
	err := durable.SyncDir(dir)
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		return syncNearest(parent)
	}
	return err
}

// removeEmpty removes dir and its parents below the root, as far as they hold
// nothing but a lock file.
func (d *Dir) removeEmpty(ctx context.Context, dir string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removalTimeout)
	defer cancel()
	for ; dir != d.root; dir = filepath.Dir(dir) {
		if holdsOnlyLock(dir) {
			removeLock(ctx, dir)
		}
		// Unlike os.Remove, this spares a link to a directory.
		if err := syscall.Rmdir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return
		}
	}
}

func removeLock(ctx context.Context, dir string) {
	lock, err := lockDir(ctx, dir)
	if err != nil {
		return
	}
	defer lock.Close()
	if runtime.GOOS == "windows" {
		_ = lock.Unlock() // Windows removes a file only if nobody has it open
	}
	// A writer may have come while we waited. If it runs an older release, it
	// would not notice that its lock file had gone.
	if holdsOnlyLock(dir) {
		_ = os.Remove(lock.Path())
	}
}

func holdsOnlyLock(dir string) bool {
	f, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer f.Close()
	names, _ := f.Readdirnames(2)
	return slices.Equal(names, []string{lockName})
}

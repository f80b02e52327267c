// Package scratch makes temporary directories for secrets, such as variable
// files and plans, that do not outlive a crash.
//
// Each directory has a lock file beside it, which its owner holds. The kernel
// releases that lock however the owner ends, and it means the same in every
// PID namespace, so a directory whose lock is free can be removed. One user's
// directories share a parent, so that finding them never takes a listing of the
// whole temporary directory.
package scratch

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"
)

const lockSuffix = ".lock"

// The garbage collector closes files that nothing refers to, which would look
// like the owner's death.
var inUse sync.Map

// Dir makes an empty directory that only this user can enter. It lasts until
// remove is called or this process ends, even if a child still uses it. purpose
// is a word for its name. remove may be called more than once.
func Dir(purpose string) (path string, remove func(), err error) {
	Sweep()
	path, lock, err := claim(purpose)
	if err != nil {
		return "", nil, fmt.Errorf("making a temporary directory (TMPDIR chooses where): %w", err)
	}
	dismiss := removeAfterDeath(path)
	remove = sync.OnceFunc(func() {
		if os.RemoveAll(path) == nil {
			_ = os.Remove(lock.Path())
		}
		_ = lock.Close()
		dismiss()
		inUse.Delete(path)
		_ = os.Remove(filepath.Dir(path)) // fails unless it is empty
	})
	inUse.Store(path, remove)
	if err := os.Mkdir(path, 0o700); err != nil {
		remove()
		return "", nil, fmt.Errorf("making a temporary directory (TMPDIR chooses where): %w", err)
	}
	return path, remove, nil
}

// claim picks a path and locks it.
func claim(purpose string) (path string, lock *flock.Flock, err error) {
	parent, err := sharedParent()
	if err != nil {
		return "", nil, err
	}
	for range 100 {
		if err := os.Mkdir(parent, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", nil, err
		}
		path = filepath.Join(parent, purpose+"-"+rand.Text()[:12])
		lock, err = lockNew(path + lockSuffix)
		if err == nil {
			return path, lock, nil
		}
		// Another process may remove the empty parent, or sweep the file before it is locked.
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	// Anyone can take the parent's name, and some file systems have no locks. That
	// must stop no run, so go where no sweep looks, and no lock is needed.
	parent, err = os.MkdirTemp(filepath.Dir(parent), "tfsafe-unswept-")
	path = filepath.Join(parent, purpose)
	return path, flock.New(path + lockSuffix), err
}

func lockNew(path string) (*flock.Flock, error) {
	if _, err := statPrivate(filepath.Dir(path)); err != nil {
		return nil, err
	}
	lock := flock.New(path, flock.SetFlag(os.O_CREATE|os.O_EXCL|os.O_RDWR))
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	// The parent can be replaced only while it is empty, so this check is final.
	_, err := statPrivate(filepath.Dir(path))
	if err == nil {
		_, err = os.Lstat(path)
	}
	if err != nil {
		_ = lock.Close()
		return nil, err
	}
	return lock, nil
}

// Sweep removes this user's directories whose owner has ended. What it cannot
// remove it leaves for the next time.
func Sweep() {
	parent, err := sharedParent()
	if err != nil {
		return
	}
	checked, err := statPrivate(parent)
	if err != nil {
		return
	}
	root, err := os.OpenRoot(parent)
	if err != nil {
		return
	}
	defer os.Remove(parent) // fails unless it is empty
	defer root.Close()
	if opened, err := root.Stat("."); err != nil || !os.SameFile(checked, opened) {
		return
	}
	entries, _ := fs.ReadDir(root.FS(), ".")
	for _, entry := range entries {
		name, isLock := strings.CutSuffix(entry.Name(), lockSuffix)
		if isLock && entry.Type().IsRegular() {
			removeIfAbandoned(root, name)
		}
	}
}

func removeIfAbandoned(parent *os.Root, name string) {
	lock := flock.New(filepath.Join(parent.Name(), name+lockSuffix), flock.SetFlag(os.O_RDWR))
	defer lock.Close()
	if free, _ := lock.TryLock(); !free || parent.RemoveAll(name) != nil {
		return
	}
	if parent.Remove(name+lockSuffix) != nil { // Windows removes no open file
		_ = lock.Close()
		_ = parent.Remove(name + lockSuffix)
	}
}

func sharedParent() (string, error) {
	return filepath.Abs(filepath.Join(os.TempDir(), fmt.Sprintf("tfsafe-scratch-%d", max(os.Geteuid(), 0))))
}

func statPrivate(dir string) (fs.FileInfo, error) {
	info, err := os.Lstat(dir)
	if err == nil && (!info.IsDir() || !isPrivate(info)) {
		err = fmt.Errorf("%s is not a private directory of this user", dir)
	}
	return info, err
}

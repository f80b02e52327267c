package tfconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/zclconf/go-cty/cty"
)

const (
	// SettingsFile is the name of tfsafe's own file of settings.
	SettingsFile = ".tfsafe.hcl"
	// RootSetting is the switch that marks its file's directory as the top of a tree that has no .git.
	RootSetting = "root"
)

// A SkippedError reports a file of settings that may be meant for a directory below it, in a tree with no known top.
type SkippedError struct{ File, Dir string }

func (e *SkippedError) Error() string {
	return fmt.Sprintf("%s would be skipped, with any store and policy in it, because %s is not in a git checkout; "+
		"add the line `root = true` to that file or, if it is not meant for this directory, to %s", e.File, e.Dir, filepath.Join(e.Dir, SettingsFile))
}

// SettingsFiles returns the absolute paths of the files of settings that apply to dir, nearest first. They
// reach up to the top of its git checkout or, if there is none, to the nearest file that has root = true.
// With neither, only dir's own file applies, and one above it is a [*SkippedError].
func SettingsFiles(dir string) ([]string, error) {
	dir, err := RealDir(dir)
	if err != nil {
		return nil, err
	}
	top, inCheckout := Checkout(dir)
	var files []string
	for at := dir; ; at = filepath.Dir(at) {
		path := filepath.Join(at, SettingsFile)
		// Lstat, so that a broken link is an error to its reader, and not a missing file.
		file, err := os.Lstat(path)
		// Several people may own the files of one checkout.
		isProjects := (inCheckout || at == dir) && !isShared(at)
		if err == nil && (isProjects || isTrusted(file, dir)) {
			files = append(files, path)
		} else if err != nil && isProjects && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if at == top {
			return files, nil
		}
		if at == filepath.Dir(at) {
			return upToRoot(dir, files)
		}
	}
}

// RealDir returns dir as an absolute path with no links, so that every path to it finds the same files.
func RealDir(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	// This fails if a pull request deleted the directory, but its parents' files still apply.
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	return dir, err
}

// upToRoot chooses among the files at and above dir, which is in no checkout.
func upToRoot(dir string, files []string) ([]string, error) {
	var applying []string
	for _, path := range files {
		at := filepath.Dir(path)
		settings, err := ReadSettings(path)
		root, marked := settings[RootSetting]
		switch {
		case marked && root.Value.RawEquals(cty.True):
			return append(applying, path), nil
		case at != dir && (isShared(at) || isHome(at)):
			continue // unrelated projects live under these
		case err != nil:
			return nil, err
		case at == dir || len(settings) > 0:
			applying = append(applying, path)
		}
	}
	if n := len(applying); n > 0 && filepath.Dir(applying[n-1]) != dir {
		return nil, &SkippedError{File: applying[n-1], Dir: dir}
	}
	return applying, nil
}

// isShared reports whether dir is like /tmp, where anyone can leave a file.
func isShared(dir string) bool {
	const likeTmp = fs.ModeSticky | 0o002
	info, err := os.Stat(dir)
	return err == nil && info.Mode()&likeTmp == likeTmp
}

func isHome(dir string) bool {
	home, err := os.UserHomeDir()
	if err != nil {
		return false
	}
	home, _ = RealDir(home) // an error leaves it empty
	return dir == home
}

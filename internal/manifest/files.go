package manifest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/plain"
)

// A File is a file or a folder, as it was when planning ended.
type File struct {
	Path string `json:"path"`
	Seal string `json:"seal"`
}

// BindFiles seals the paths, which are taken from dir.
func BindFiles(ctx context.Context, dir string, paths []string, planPath string, key Key) (files []File, err error) {
	for _, path := range paths {
		var f File
		f.Path, err = PortablePath(dir, path)
		if err != nil {
			return nil, err
		}
		f.Seal, err = sealTree(ctx, ResolvePath(dir, f.Path), planPath, key, nil)
		if err != nil {
			return nil, fmt.Errorf("binding the plan to %s, which is taken from the configuration's directory: %w", plain.Line(path), err)
		}
		files = append(files, f)
	}
	return files, nil
}

// Changed reports whether the file differs from what the plan at planPath was made with.
func (f File) Changed(ctx context.Context, dir, planPath string, key Key) (bool, error) {
	seal, err := sealTree(ctx, ResolvePath(dir, f.Path), planPath, key, nil)
	return seal != f.Seal, err
}

// sealTree covers names and contents, through links. Copies between CI jobs lose
// modes, times and empty folders, so those do not count: a folder with no file seals as "".
func sealTree(ctx context.Context, path, planPath string, key Key, above []fs.FileInfo) (string, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil || ctx.Err() != nil:
		return "", errors.Join(err, ctx.Err())
	case info.Mode().IsRegular():
		return sealFile(path, key)
	case !info.IsDir():
		return "", fmt.Errorf("%s is neither a file nor a folder", path)
	case slices.ContainsFunc(above, func(folder fs.FileInfo) bool { return os.SameFile(folder, info) }):
		return "", fmt.Errorf("%s links to a folder that holds it", path)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return "", err
	}
	var parts []string
	for _, entry := range entries {
		inner := filepath.Join(path, entry.Name())
		if isWorkingFile(inner, planPath) {
			continue
		}
		seal, err := sealTree(ctx, inner, planPath, key, append(above, info))
		if err != nil {
			return "", err
		}
		if seal != "" {
			parts = append(parts, entry.Name(), seal)
		}
	}
	if parts == nil {
		return "", nil
	}
	return key.seal(append(parts, "folder")...), nil
}

func sealFile(path string, key Key) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	h := key.hash()
	_, err = io.Copy(h, file)
	return key.seal(string(h.Sum(nil)), "file"), err
}

// isWorkingFile is true of what git, Terraform and tfsafe write beside a
// configuration. It differs between any two checkouts.
func isWorkingFile(path, planPath string) bool {
	name := filepath.Base(path)
	if name == ".git" || name == ".terraform" || isLocalState(name) || strings.HasSuffix(name, Suffix) {
		return true
	}
	if _, err := os.Lstat(path + Suffix); err == nil {
		return true
	}
	// While it is being replaced, a plan has no manifest.
	if name != filepath.Base(planPath) {
		return false
	}
	file, fileErr := os.Stat(path)
	plan, planErr := os.Stat(planPath)
	return fileErr == nil && planErr == nil && os.SameFile(file, plan)
}

func isLocalState(name string) bool {
	return strings.HasPrefix(strings.TrimPrefix(name, "."), "terraform.tfstate")
}

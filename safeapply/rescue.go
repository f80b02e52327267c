package safeapply

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tfsafe/tfsafe/internal/durable"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/terraform"
	"github.com/tfsafe/tfsafe/store"
)

// unsavedState is the state that Terraform could not write to the backend.
type unsavedState struct {
	failed bool
	// data is nil if Terraform left no copy.
	data []byte
}

func (s *session) erroredPath() string { return filepath.Join(s.tf.Dir(), "errored.tfstate") }

// setAsideErroredState copies an earlier errored.tfstate, which a failing apply
// would overwrite. It returns nil if there is none.
func (s *session) setAsideErroredState() (fs.FileInfo, error) {
	info, err := os.Stat(s.erroredPath())
	if err != nil || !info.Mode().IsRegular() {
		return nil, nil //nolint:nilerr // then there is nothing to lose
	}
	data, err := os.ReadFile(s.erroredPath())
	var path string
	if err == nil {
		path, err = s.keepCopy(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s may be the only copy of a state, and could not be copied; move it somewhere safe: %w", s.erroredPath(), err)
	}
	s.warn("%s is left from an earlier apply, whose work may be missing from state. A copy is at %s.", s.erroredPath(), path)
	return info, nil
}

func (x *execution) unsavedState(earlier fs.FileInfo) unsavedState {
	if x.seen.dumpedState != nil {
		return unsavedState{failed: true, data: x.seen.dumpedState}
	}
	unsaved := unsavedState{failed: x.seen.saveFailed}
	path := x.s.erroredPath()
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && (earlier == nil || !info.ModTime().Equal(earlier.ModTime())) {
		_ = os.Chmod(path, 0o600) // Terraform leaves it readable by all
		unsaved.failed = true
		unsaved.data, _ = os.ReadFile(path) // rescue reports the lack
	}
	return unsaved
}

// rescue copies the state to a file, and to the store, which outlives a runner.
func (x *execution) rescue(ctx context.Context, data []byte) (path, report string) {
	if len(data) == 0 {
		return "", "Terraform left no readable copy of it. "
	}
	path, err := x.s.keepCopy(data)
	if report = fmt.Sprintf("A copy is at %s. ", path); err != nil {
		report = fmt.Sprintf("No local copy could be made (%v). ", err)
	}
	stored := x.s.persist(ctx, "copy the unsaved state to the store", func(ctx context.Context) error {
		_, err := x.s.ledger.SaveSnapshot(ctx, ledger.Snapshot{RunID: x.record.Run().ID, Errored: true, Data: data})
		return err
	})
	if stored {
		report += "It is also in the store, for `tfsafe recover push`. "
	}
	return path, report
}

// keepCopy writes a state to a private file outside the checkout. Since it may
// be the only copy, the temporary directory serves if all else fails.
func (s *session) keepCopy(data []byte) (string, error) {
	name := "errored-" + terraform.Digest(data)[:16] + ".tfstate"
	dir, isDir := s.opts.Store.(*store.Dir)
	var err error
	if !isDir {
		dir, err = store.Default()
	}
	if err == nil {
		path := filepath.Join(dir.Path(), "secrets", "rescued", name)
		if err = durable.WriteFile(path, data); err == nil {
			return path, nil
		}
	}
	path := filepath.Join(os.TempDir(), "tfsafe-"+name)
	if tempErr := durable.WriteFile(path, data); tempErr != nil {
		return "", errors.Join(err, tempErr)
	}
	return path, nil
}

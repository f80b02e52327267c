package attempt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/tfsafe/tfsafe/internal/durable"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfstate"
)

// A Rescue says where the state that could not be saved is now.
type Rescue struct {
	// Path is a private copy, if there is one.
	Path string
	// Report is in sentences.
	Report string
}

// unsavedState is the state that Terraform could not write to the backend.
type unsavedState struct {
	failed bool
	// data is nil if Terraform left no copy.
	data []byte
}

func (a *attempt) unsavedState(earlier fs.FileInfo) unsavedState {
	unsaved := unsavedState{failed: a.fold.ReportsUnsavedState(), data: a.fold.DumpedState()}
	path := a.erroredPath()
	info := a.erroredFile()
	if unsaved.data != nil || info == nil || earlier != nil && info.ModTime().Equal(earlier.ModTime()) {
		return unsaved
	}
	_ = os.Chmod(path, 0o600)    // Terraform leaves it readable by all
	data, _ := os.ReadFile(path) // rescue reports the lack
	// Applies on other states can share the directory, so the file may be one of theirs.
	base := a.record.Attempt().Base
	lineage := tfstate.ReadHeader(data).Lineage
	isOthers := base != nil && base.Lineage != "" && lineage != "" && lineage != base.Lineage
	if isOthers || !unsaved.failed && a.fold.SavedItsState() {
		return unsaved
	}
	return unsavedState{failed: true, data: data}
}

// rescue copies the state to a file, and to the store, which outlives a runner.
func (a *attempt) rescue(ctx context.Context, data []byte) Rescue {
	if len(data) == 0 {
		return Rescue{Report: "Terraform left no readable copy of it."}
	}
	path, err := a.keepCopy(data, a.id)
	report := fmt.Sprintf("A copy is at %s.", path)
	if err != nil {
		report = fmt.Sprintf("No local copy could be made (%v).", err)
	}
	stored := a.Session.Persist(ctx, "copy the unsaved state to the store", func(ctx context.Context) error {
		_, err := a.Session.Ledger.SaveSnapshot(ctx, ledger.Snapshot{RunID: a.id, Errored: true, Data: data})
		return err
	})
	if stored && a.Session.Ledger.LocalSecrets() != nil {
		report += " The store lacks the state's encryption, so recovery finds it only on this machine."
	} else if stored {
		report += " It is also in the store, where recovery finds it."
	}
	return Rescue{Path: path, Report: report}
}

// copyDirs returns the private places outside the checkout for a copy of a state.
// Since it may be the only copy, the temporary directory serves if all else fails.
func (j *Job) copyDirs() []string {
	if j.Session.LocalDir == "" {
		return []string{os.TempDir()}
	}
	return []string{filepath.Join(j.Session.LocalDir, "secrets", "rescued"), os.TempDir()}
}

func copyName(data []byte, author string) string {
	return "errored-" + tfcli.Digest(data)[:16] + "-" + author + ".tfstate"
}

// keepCopy writes a state to the first such place that takes it. Recovery finds the author's run ID in its name.
func (j *Job) keepCopy(data []byte, author string) (string, error) {
	var errs []error
	for _, dir := range j.copyDirs() {
		path := filepath.Join(dir, copyName(data, author))
		err := durable.WriteFile(path, data)
		if err == nil {
			return path, nil
		}
		errs = append(errs, err)
	}
	return "", errors.Join(errs...)
}

func (j *Job) hasCopy(data []byte) bool {
	return slices.ContainsFunc(j.copyDirs(), func(dir string) bool {
		found, _ := fs.Glob(os.DirFS(dir), copyName(data, "*")) // the pattern is valid
		return len(found) > 0
	})
}

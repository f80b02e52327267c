package attempt

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfstate"
)

func (j *Job) erroredPath() string { return filepath.Join(j.Terraform.Dir(), "errored.tfstate") }

// erroredFile describes the errored.tfstate in the directory, or returns nil if there is none.
func (j *Job) erroredFile() fs.FileInfo {
	info, err := os.Stat(j.erroredPath())
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	return info
}

// setAsideErroredState copies an earlier errored.tfstate, which a failing apply would overwrite. If it
// has work that the state lacks, applies go on hold. That happens once, since the copy shows that it was seen.
func (j *Job) setAsideErroredState(ctx context.Context) error {
	if j.erroredFile() == nil {
		return nil
	}
	data, err := os.ReadFile(j.erroredPath())
	if err != nil {
		return fmt.Errorf("%s may be the only copy of a state, and could not be read; move it somewhere safe: %w", j.erroredPath(), err)
	}
	if j.hasCopy(data) {
		return nil
	}
	held, err := j.holdForErroredState(ctx, data)
	if err != nil {
		return err
	}
	path, err := j.keepCopy(data, "earlier")
	if err != nil {
		return fmt.Errorf("%s may be the only copy of a state, and could not be copied; move it somewhere safe: %w", j.erroredPath(), err)
	}
	j.Listener.Warn("%s is left from an earlier apply. A copy is at %s.", j.erroredPath(), path)
	if held != nil {
		return held
	}
	return nil
}

func (j *Job) holdForErroredState(ctx context.Context, data []byte) (*holder.HeldError, error) {
	live, err := j.Session.ReadState(ctx)
	if err != nil {
		return nil, fmt.Errorf("comparing %s with the state: %w", j.erroredPath(), err)
	}
	if !hasUnsavedWork(data, live) {
		return nil, nil
	}
	hold := ledger.Hold{
		ID: "errored-" + tfcli.Digest(data)[:16], Cause: ledger.StateNotSaved, By: "tfsafe", Since: time.Now().UTC(),
		Reason: "an earlier apply left " + j.erroredPath() + ", with work that the state lacks",
	}
	return &holder.HeldError{Holds: []ledger.Hold{hold}}, j.Session.Ledger.PlaceHold(ctx, hold)
}

// hasUnsavedWork reports whether errored may be a version of the live state, and has an object that it lacks.
// A first apply that saved nothing leaves no lineage to go by.
func hasUnsavedWork(errored []byte, live tfstate.File) bool {
	header := tfstate.ReadHeader(errored)
	if header.Lineage == "" || header.Lineage != live.Lineage && len(live.Entries) > 0 {
		return false
	}
	if header.Encrypted() {
		return header.Serial >= live.Serial
	}
	file, _ := tfstate.Parse(errored) // what cannot be read shows no work
	return slices.ContainsFunc(file.Entries, func(e tfstate.Entry) bool {
		_, found := live.At(e.Address)
		return !found || live.IDAt(e.Address) != file.IDAt(e.Address)
	})
}

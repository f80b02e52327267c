package recovery

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfstate"
)

// gatherErroredFiles adds the directory's errored.tfstate, and the rescued
// copies that an apply in this incident made.
func (in *incident) gatherErroredFiles(ctx context.Context) error {
	secrets, err := in.secretsDir()
	if err != nil {
		return err
	}
	own := in.erroredPath()
	paths := []string{own}
	rescued, _ := os.ReadDir(filepath.Join(secrets, "rescued")) // there is none until something is rescued
	for _, entry := range rescued {
		paths = append(paths, filepath.Join(secrets, "rescued", entry.Name()))
	}
	for _, path := range paths {
		c, err := readErrored(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return err
		case slices.ContainsFunc(in.copies, func(o *stateCopy) bool {
			return o.kind == ErroredState && bytes.Equal(o.data, c.data)
		}):
			continue
		}
		// Every state's rescued copies share one directory.
		if path != own && (in.since.IsZero() || c.time.Before(in.since)) {
			continue
		}
		c.File, _ = in.open(ctx, c.data) // addCopy reports it, if it matters
		c.run, c.background = in.authorOf(c), c.time.Before(in.held) || in.reconciled.resolution(forkID(c.File)) == verified
		if path == own || c.run != nil || c.Lineage != "" && c.Lineage == in.current.Lineage {
			in.addCopy(ctx, c)
		}
	}
	in.read(sourceErrored, "%d, from %s and from failed runs", in.count(ErroredState), in.tf.Dir())
	return nil
}

// startedFrom returns the serial that an unsaved state's apply read, or else the state's own.
func (c *stateCopy) startedFrom() uint64 {
	if c.run == nil || c.run.Base == nil {
		return c.Serial
	}
	return c.run.Base.Serial
}

func (in *incident) erroredPath() string { return filepath.Join(in.tf.Dir(), "errored.tfstate") }

func readErrored(path string) (*stateCopy, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	c := &stateCopy{kind: ErroredState, source: path, time: info.ModTime().UTC()}
	c.data, err = os.ReadFile(path)
	return c, err
}

// authorOf returns the apply that left an errored file, or nil.
func (in *incident) authorOf(c *stateCopy) *ledger.Attempt {
	for i, r := range in.runs {
		during := c.time.After(r.Run.Started) && (r.Run.Finished.IsZero() || c.time.Before(r.Run.Finished))
		if during && r.Run.MayHaveUnsavedWork && r.explains(c.File) {
			return &in.runs[i].Run
		}
	}
	return nil
}

// explains reports whether the run can have produced file. Only the lineage or,
// on a first apply, the objects that it made can show that.
func (r journalledRun) explains(file tfstate.File) bool {
	switch {
	case r.Run.Base == nil:
		return false
	case r.Run.Base.Lineage != "":
		return r.Run.Base.Lineage == file.Lineage
	}
	made := map[objectKey]bool{}
	for _, e := range r.Journal {
		made[objectKey{e.Address, e.ID}] = e.Step == ledger.Completed
	}
	return len(file.Entries) > 0 && !slices.ContainsFunc(file.Entries, func(e tfstate.Entry) bool { return !made[objectKey{e.Address, e.ID}] })
}

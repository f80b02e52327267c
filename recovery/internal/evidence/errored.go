package evidence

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
func (l *loader) gatherErroredFiles(ctx context.Context) error {
	secrets, err := l.secretsDir()
	if err != nil {
		return err
	}
	own := l.ErroredPath()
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
		case slices.ContainsFunc(l.Copies, func(o *Copy) bool {
			return o.Kind == ErroredState && bytes.Equal(o.Data, c.Data)
		}):
			continue
		}
		// Every state's rescued copies share one directory.
		if path != own && (l.Since.IsZero() || c.Time.Before(l.Since)) {
			continue
		}
		c.File, _ = l.Open(ctx, c.Data) // addCopy reports it, if it matters
		c.Run = l.authorOf(c)
		c.Background = c.Time.Before(l.Held) || l.Reconciled.Resolution(forkID(c.File)) == verified
		if path == own || c.Run != nil || c.Lineage != "" && c.Lineage == l.Current.Lineage {
			l.addCopy(ctx, c)
		}
	}
	l.read(sourceErrored, "%d, from %s and from failed runs", l.count(ErroredState), l.Terraform.Dir())
	return nil
}

// startedFrom returns the serial that an unsaved state's apply read, or else the state's own.
func (c *Copy) startedFrom() uint64 {
	if c.Run == nil || c.Run.Base == nil {
		return c.Serial
	}
	return c.Run.Base.Serial
}

// ErroredPath is where Terraform leaves a state that it could not save.
func (s *Site) ErroredPath() string { return filepath.Join(s.Terraform.Dir(), "errored.tfstate") }

func readErrored(path string) (*Copy, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	c := &Copy{Kind: ErroredState, Source: path, Time: info.ModTime().UTC()}
	c.Data, err = os.ReadFile(path)
	return c, err
}

// authorOf returns the apply that left an errored file, or nil.
func (l *loader) authorOf(c *Copy) *ledger.Attempt {
	for i, r := range l.Runs {
		during := c.Time.After(r.Run.Started) && (r.Run.Finished.IsZero() || c.Time.Before(r.Run.Finished))
		if during && r.Run.MayHaveUnsavedWork && r.explains(c.File) {
			return &l.Runs[i].Run
		}
	}
	return nil
}

// explains reports whether the run can have produced file. Only the lineage or,
// on a first apply, the objects that it made can show that.
func (r Apply) explains(file tfstate.File) bool {
	switch {
	case r.Run.Base == nil:
		return false
	case r.Run.Base.Lineage != "":
		return r.Run.Base.Lineage == file.Lineage
	}
	made := map[Key]bool{}
	for _, e := range r.Journal {
		made[Key{Address: e.Address, ID: e.ID}] = e.Step == ledger.Completed
	}
	return len(file.Entries) > 0 && !slices.ContainsFunc(file.Entries, func(e tfstate.Entry) bool { return !made[Key{Address: e.Address, ID: e.ID}] })
}

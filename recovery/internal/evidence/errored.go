package evidence

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/safeapply"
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
		case slices.ContainsFunc(l.Copies, func(o *Copy) bool { return o.Kind == ErroredState && o.Digest == c.Digest }):
			continue
		}
		// Every state's rescued copies share one directory.
		if path != own && (l.Since.IsZero() || c.Time.Before(l.Since)) {
			continue
		}
		c.File, _ = l.Open(ctx, c.Data) // addCopy reports it, if it matters
		c.Run = l.authorOf(c)
		c.Background = c.Time.Before(l.Held) || l.Reconciled.Resolution(forkID(c.File)) == verified
		switch {
		case l.isTied(c):
			l.addCopy(ctx, c)
		case path == own && l.Reconciled.Resolution(forkID(c.File)) != verified:
			// It may be another environment's, or the only trace of a first apply here.
			l.gap(path, errNotTied)
		}
	}
	l.read(sourceErrored, "%d, from %s and from failed runs", l.count(ErroredState), l.Terraform.Dir())
	return nil
}

var errNotTied = errors.New("nothing ties it to this state, so it may be another's. " +
	"If it is, move it away; if not, give the log of the apply that left it")

// isTied reports whether an errored file is known to be of this state. Several states can share a directory.
func (l *loader) isTied(c *Copy) bool {
	lineage := tfstate.ReadHeader(c.Data).Lineage
	hasLineage := func(other *Copy) bool { return lineage != "" && other.Lineage == lineage }
	return c.Run != nil || hasLineage(l.Current) || slices.ContainsFunc(l.Copies, hasLineage) ||
		slices.ContainsFunc(l.Logs, func(log Log) bool { return made(log.Entries, c.File) })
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
	c.Digest = tfcli.Digest(c.Data)
	return c, err
}

// authorOf returns the apply that left an errored file, or nil. A rescued copy may have its run's ID in its name.
func (l *loader) authorOf(c *Copy) *ledger.Attempt {
	for i, r := range l.Runs {
		during := c.Time.After(r.Run.Started) && (r.Run.Finished.IsZero() || c.Time.Before(r.Run.Finished))
		if strings.Contains(filepath.Base(c.Source), r.Run.ID) || during && r.Run.MayHaveUnsavedWork && r.explains(c.File) {
			return &l.Runs[i].Run
		}
	}
	return nil
}

// explains reports whether the run can have produced file. Only the lineage or,
// on a first apply, the objects that it made can show that.
func (r Apply) explains(file tfstate.File) bool {
	if r.Run.Base != nil && r.Run.Base.Lineage != "" {
		return r.Run.Base.Lineage == file.Lineage
	}
	return made(r.Journal, file)
}

// made reports whether file has an object that a journal made, by an ID that identifies it, and none that
// the journal contradicts. A journal stops when the store fails, so it may lack the others.
func made(journal []ledger.Entry, file tfstate.File) (found bool) {
	for _, e := range journal {
		if e.Step != ledger.Completed || safeapply.Action(e.Action) != safeapply.ActionCreate || !tfstate.Identifies(tfstate.Address(e.Address).Type(), e.ID) {
			continue
		}
		if !(Key{Address: e.Address, ID: e.ID}).In(file) {
			return false
		}
		found = true
	}
	return found
}

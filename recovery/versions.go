package recovery

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/recovery/internal/statefile"
	"github.com/tfsafe/tfsafe/statelock"
)

// A stateCopy is one version of the state, from wherever it was kept.
type stateCopy struct {
	statefile.File
	kind   EvidenceKind
	source string
	time   time.Time
	// run is the apply that failed to save an [ErroredState], if that is known.
	run *ledger.Run
	// ignored marks a copy that is preserved, but is unreadable or from before the incident.
	ignored bool
	data    []byte
}

func (in *incident) gatherStates(ctx context.Context) (err error) {
	if in.current, err = in.pull(ctx); err != nil {
		return err
	}
	if !in.since.IsZero() {
		in.gatherBucketVersions(ctx)
		if err := errors.Join(in.gatherSnapshots(ctx), in.gatherPreserved()); err != nil {
			return err
		}
	}
	if err := in.gatherErroredFiles(); err != nil {
		return err
	}
	slices.SortStableFunc(in.copies, func(a, b *stateCopy) int { return a.time.Compare(b.time) })
	return ctx.Err()
}

func (in *incident) pull(ctx context.Context) (*stateCopy, error) {
	data, err := in.tf.Impatient().StatePull(ctx)
	var file statefile.File
	if err == nil {
		file, err = statefile.Parse(data)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the %s: %w", in.state, err)
	}
	return &stateCopy{File: file, kind: CurrentState, source: "the current state", time: time.Now().UTC(), data: data}, nil
}

func (in *incident) addCopy(c *stateCopy) {
	var err error
	if c.File, err = statefile.Parse(c.data); err != nil {
		c.ignored = true
		in.note("The objects in %s are left out: %v.", c.source, err)
	}
	in.copies = append(in.copies, c)
}

func (in *incident) gatherBucketVersions(ctx context.Context) {
	versions, err := in.bucketVersions(ctx)
	if err != nil {
		in.gap("The bucket's versions could not be read: %v", err)
	}
	for _, v := range versions {
		in.addCopy(&stateCopy{kind: BucketVersion, source: "bucket version " + v.ID, time: v.Modified, data: v.Data})
	}
}

func (in *incident) bucketVersions(ctx context.Context) ([]statelock.StateVersion, error) {
	if kind := in.state.Backend; in.opts.Runner.Inspector == nil {
		if kind == statelock.S3 || kind == statelock.GCS {
			in.note("The bucket's versions were not read, since there is no inspector.")
		}
		return nil, nil
	}
	inspector, err := in.opts.Runner.Inspector(ctx, in.backend)
	if errors.Is(err, statelock.ErrNoInspector) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if closer, ok := inspector.(io.Closer); ok {
		defer closer.Close()
	}
	if lister, ok := inspector.(statelock.VersionLister); ok {
		return lister.Versions(ctx, in.since, time.Time{})
	}
	return nil, nil
}

func (in *incident) gatherSnapshots(ctx context.Context) error {
	for i := range in.runs {
		run := &in.runs[i].Run
		snapshots, err := in.ledger.Snapshots(ctx, run.ID)
		if err != nil {
			return err
		}
		for _, s := range snapshots {
			c := &stateCopy{kind: SavedVersion, source: "a version seen by run " + run.ID, time: s.Saved, data: s.Data}
			if s.Errored {
				c.kind, c.source, c.run = ErroredState, "the unsaved state of run "+run.ID, run
			}
			in.addCopy(c)
		}
	}
	return nil
}

// gatherErroredFiles adds the directory's errored.tfstate, and the rescued
// copies that an apply in this incident made.
func (in *incident) gatherErroredFiles() error {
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
		c.run, c.ignored = in.authorOf(c), c.time.Before(in.held)
		// Every state's rescued copies share one directory.
		if path == own || c.run != nil || c.Lineage != "" && c.Lineage == in.current.Lineage && !in.since.IsZero() && c.time.After(in.since) {
			in.addCopy(c)
		}
	}
	return nil
}

func (in *incident) erroredPath() string { return filepath.Join(in.tf.Dir(), "errored.tfstate") }

func readErrored(path string) (*stateCopy, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	c := &stateCopy{kind: ErroredState, source: path, time: info.ModTime().UTC()}
	c.data, err = os.ReadFile(path)
	c.File, _ = statefile.Parse(c.data) // addCopy reports it, if it matters
	return c, err
}

// authorOf returns the apply that left an errored file, or nil.
func (in *incident) authorOf(c *stateCopy) *ledger.Run {
	for i, r := range in.runs {
		during := c.time.After(r.Run.Started) && (r.Run.Finished.IsZero() || c.time.Before(r.Run.Finished))
		if during && r.Run.Unsettled && r.explains(c.File) {
			return &in.runs[i].Run
		}
	}
	return nil
}

// explains reports whether the run can have produced file. Only the lineage or,
// on a first apply, the objects that it made can show that.
func (r journalledRun) explains(file statefile.File) bool {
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
	return len(file.Entries) > 0 && !slices.ContainsFunc(file.Entries, func(e statefile.Entry) bool { return !made[objectKey{e.Address, e.ID}] })
}

// A Version is one version of the state that the report drew on.
type Version struct {
	// Source says where it was first found.
	Source  string    `json:"source"`
	Time    time.Time `json:"time"`
	Lineage string    `json:"lineage"`
	Serial  uint64    `json:"serial"`
	Objects int       `json:"objects"`
	Current bool      `json:"current"`
	// Forked is true if the backend held another version with this serial, and
	// other contents: two writers overwrote each other.
	Forked bool `json:"forked"`
}

// distinctStates returns each readable version once, oldest first.
func (in *incident) distinctStates() []*stateCopy {
	var distinct []*stateCopy
	for _, c := range append(slices.Clone(in.copies), in.current) {
		if !c.ignored && len(c.data) > 0 && !slices.ContainsFunc(distinct, c.equals) {
			distinct = append(distinct, c)
		}
	}
	return distinct
}

func (c *stateCopy) equals(other *stateCopy) bool {
	return c.SameRevision(other.File) && c.Content == other.Content
}

func (in *incident) versions() []Version {
	distinct := in.distinctStates()
	versions := make([]Version, len(distinct))
	for i, c := range distinct {
		versions[i] = Version{
			Source: c.source, Time: c.time, Lineage: c.Lineage, Serial: c.Serial, Objects: len(c.Entries), Current: c.equals(in.current),
			Forked: slices.ContainsFunc(distinct, func(o *stateCopy) bool {
				return o != c && o.SameRevision(c.File) && o.kind != ErroredState && c.kind != ErroredState
			}),
		}
	}
	return versions
}

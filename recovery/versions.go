package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfstate"
)

// A stateCopy is one version of the state, from wherever it was kept.
type stateCopy struct {
	tfstate.File
	kind   EvidenceKind
	source string
	time   time.Time
	// run is the apply that failed to save an [ErroredState], if that is known.
	run *ledger.Attempt
	// ignored marks a copy that is preserved, but is unreadable.
	ignored bool
	// background marks a version that is read only to trace the others' descent. An object
	// that only it has may have been destroyed in the ordinary way.
	background bool
	// data is as it was kept, and so may be encrypted.
	data []byte
}

// isBlank is true of an empty state that no apply wrote, as some backends create.
func (c *stateCopy) isBlank() bool { return c.Serial == 0 && len(c.Instances) == 0 }

func (in *incident) gatherStates(ctx context.Context) (err error) {
	if in.current, err = in.pull(ctx); err != nil {
		return err
	}
	in.read(sourceState, "serial %d", in.current.Serial)
	if !in.since.IsZero() {
		if err := errors.Join(in.gatherSnapshots(ctx), in.gatherPreserved(ctx)); err != nil {
			return err
		}
		in.read(sourceSaved, "%d", in.count(SavedVersion))
		in.read(sourcePreserved, "%d, on this machine", in.count(CurrentState))
	}
	if err := in.gatherErroredFiles(ctx); err != nil {
		return err
	}
	in.gatherBucketVersions(ctx)
	in.findForks()
	slices.SortStableFunc(in.copies, func(a, b *stateCopy) int { return a.time.Compare(b.time) })
	return ctx.Err()
}

func (in *incident) pull(ctx context.Context) (*stateCopy, error) {
	data, err := in.tf.Impatient().StatePull(ctx)
	var file tfstate.File
	if err == nil {
		file, err = tfstate.Parse(data)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the %s: %w%s", in.state, err, digestAdvice(err))
	}
	return &stateCopy{File: file, kind: CurrentState, source: "the current state", time: time.Now().UTC(), data: data}, nil
}

// The s3 backend writes a state, and then its digest to DynamoDB. A crash between the two leaves a
// state that Terraform will not read, and its error blames a delay that S3 no longer has.
func digestAdvice(err error) string {
	if text := err.Error(); !strings.Contains(text, "DynamoDB") || !strings.Contains(text, "Digest") {
		return ""
	}
	return ". A writer that stopped between S3 and DynamoDB leaves this, and waiting does not mend it. Once no writer is running, " +
		"put that value in the Digest of the item whose LockID is BUCKET/KEY-md5, and then make a report"
}

func (in *incident) addCopy(ctx context.Context, c *stateCopy) {
	var err error
	if c.File, err = in.open(ctx, c.data); err != nil {
		// It may be the one version that has what state lacks.
		in.gap(c.source, err)
		c.ignored = true
	}
	in.copies = append(in.copies, c)
}

// open parses a state document. OpenTofu decrypts one that needs it, which takes
// a second or more, so that is done once.
func (in *incident) open(ctx context.Context, data []byte) (tfstate.File, error) {
	file, err := tfstate.Parse(data)
	if err == nil || !tfstate.ReadHeader(data).Encrypted() {
		return file, err
	}
	digest := tfcli.Digest(data)
	if file, known := in.decrypted[digest]; known {
		return file, nil
	}
	if data, err = in.tf.Decrypt(ctx, data); err != nil {
		return tfstate.File{}, fmt.Errorf("it is encrypted, and this configuration's keys did not open it: %w", err)
	}
	if file, err = tfstate.Parse(data); err == nil {
		in.decrypted[digest] = file
	}
	return file, err
}

func (in *incident) count(kind EvidenceKind) (n int) {
	for _, c := range in.copies {
		if c.kind == kind {
			n++
		}
	}
	return n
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
			in.addCopy(ctx, c)
		}
	}
	return nil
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
func (in *incident) distinctStates(withBackground bool) []*stateCopy {
	var distinct []*stateCopy
	for _, c := range append(slices.Clone(in.copies), in.current) {
		if !c.ignored && (withBackground || !c.background) && len(c.data) > 0 && !slices.ContainsFunc(distinct, c.equals) {
			distinct = append(distinct, c)
		}
	}
	return distinct
}

func (c *stateCopy) equals(other *stateCopy) bool {
	return c.SameRevision(other.File) && c.Content == other.Content
}

func (in *incident) versions() []Version {
	distinct := in.distinctStates(true)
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

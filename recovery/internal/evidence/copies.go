package evidence

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// A Kind says where a piece of evidence came from.
type Kind string

// The kinds.
const (
	CurrentState  Kind = "current"
	SavedVersion  Kind = "saved"
	BucketVersion Kind = "bucket"
	ErroredState  Kind = "errored"
	JournalFile   Kind = "journal"
	LogFile       Kind = "log"
)

// A Copy is one version of the state, from wherever it was kept.
type Copy struct {
	tfstate.File
	Kind   Kind
	Source string
	Time   time.Time
	// Run is the apply that failed to save an [ErroredState], if that is known.
	Run *ledger.Attempt
	// Unreadable marks a copy that is only preserved.
	Unreadable bool
	// Background marks a version that is read only to trace the others' descent. An object
	// that only it has may have been destroyed in the ordinary way.
	Background bool
	// Data is as it was kept, and so may be encrypted. It is dropped once it can be read again from elsewhere.
	Data []byte
	// Digest is that of the data.
	Digest string

	download func(context.Context) ([]byte, error)
}

// IsBlank is true of an empty state that no apply wrote, as some backends create.
func (c *Copy) IsBlank() bool { return c.Serial == 0 && len(c.Instances) == 0 }

func (c *Copy) hasData() bool { return len(c.Data) > 0 || c.download != nil }

// Equals reports whether two copies are of the same version.
func (c *Copy) Equals(other *Copy) bool {
	return c.SameRevision(other.File) && c.Content == other.Content
}

// DistinctStates returns each readable version once, oldest first.
func (e *Evidence) DistinctStates(withBackground bool) []*Copy {
	var distinct []*Copy
	for _, c := range append(slices.Clone(e.Copies), e.Current) {
		if !c.Unreadable && (withBackground || !c.Background) && c.hasData() && !slices.ContainsFunc(distinct, c.Equals) {
			distinct = append(distinct, c)
		}
	}
	return distinct
}

func (l *loader) gatherStates(ctx context.Context, runs []ledger.Attempt) (err error) {
	l.Current, err = l.Pull(ctx, l.Terraform)
	if err != nil {
		return err
	}
	l.read(sourceState, "serial %d", l.Current.Serial)
	if err := l.gatherLoss(ctx); err != nil {
		return err
	}
	for i := range l.Runs {
		if err := l.gatherSnapshots(ctx, &l.Runs[i].Run, false); err != nil {
			return err
		}
	}
	if !l.Since.IsZero() {
		if err := errors.Join(l.gatherEarlierSnapshots(ctx, runs), l.gatherPreserved(ctx)); err != nil {
			return err
		}
		l.read(sourceSaved, "%d", l.count(SavedVersion))
		l.read(sourcePreserved, "%d, on this machine", l.count(CurrentState))
	}
	if err := l.gatherErroredFiles(ctx); err != nil {
		return err
	}
	l.gatherBucketVersions(ctx)
	return nil
}

// gatherSnapshots holds one document at a time, since a run may have saved many.
func (l *loader) gatherSnapshots(ctx context.Context, run *ledger.Attempt, background bool) error {
	keys, err := l.Ledger.SnapshotKeys(ctx, run.ID)
	for _, key := range keys {
		s, err := l.Ledger.Snapshot(ctx, key)
		switch {
		case errors.Is(err, store.ErrNotFound):
			continue // it has just expired
		case err != nil:
			return err
		}
		c := &Copy{Kind: SavedVersion, Source: "a version seen by run " + run.ID, Time: s.Saved, Data: s.Data, Background: background}
		if s.Errored {
			c.Kind = ErroredState
			c.Source = "the unsaved state of run " + run.ID
			c.Run = run
		}
		l.addCopy(ctx, c)
		if len(c.Data) > 0 {
			c.Data = nil
			c.download = func(ctx context.Context) ([]byte, error) {
				again, err := l.Ledger.Snapshot(ctx, key)
				return again.Data, err
			}
		}
	}
	return err
}

func (l *loader) addCopy(ctx context.Context, c *Copy) {
	c.Digest = tfcli.Digest(c.Data)
	var err error
	c.File, err = l.Open(ctx, c.Data)
	if err != nil {
		// It may be the one version that has what state lacks.
		l.gap(c.Source, err)
		c.Unreadable = true
	}
	l.Copies = append(l.Copies, c)
}

func (l *loader) count(kind Kind) (n int) {
	for _, c := range l.Copies {
		if c.Kind == kind {
			n++
		}
	}
	return n
}

// Pull reads the current state through tf.
func (s *Site) Pull(ctx context.Context, tf *tfcli.CLI) (*Copy, error) {
	data, err := tf.Impatient().StatePull(ctx)
	var file tfstate.File
	if err == nil {
		file, err = s.Open(ctx, data)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the %s: %w%s", s.State, err, digestAdvice(err))
	}
	return &Copy{File: file, Kind: CurrentState, Source: "the current state", Time: time.Now().UTC(), Data: data, Digest: tfcli.Digest(data)}, nil
}

// The s3 backend writes a state, and then its digest to DynamoDB. A crash between the two leaves a
// state that Terraform will not read, and its error blames a delay that S3 no longer has.
func digestAdvice(err error) string {
	if !statelock.Diagnose(err.Error()).TornDigest {
		return ""
	}
	return ". A writer that stopped between S3 and DynamoDB leaves this, and waiting does not fix it. An automatic recovery mends it"
}

// Open parses a state document, once. OpenTofu decrypts one that needs it, which takes a second or more.
func (s *Site) Open(ctx context.Context, data []byte) (tfstate.File, error) {
	digest := tfcli.Digest(data)
	if file, known := s.opened[digest]; known {
		return file, nil
	}
	file, err := s.parser.Parse(data)
	if err != nil && tfstate.ReadHeader(data).Encrypted() {
		data, err = s.Terraform.Decrypt(ctx, data)
		if err != nil {
			return tfstate.File{}, fmt.Errorf("it is encrypted, and this configuration's keys did not open it: %w", err)
		}
		file, err = s.parser.Parse(data)
	}
	if err != nil {
		return tfstate.File{}, err
	}
	if s.opened == nil {
		s.opened = map[string]tfstate.File{}
	}
	s.opened[digest] = file
	return file, nil
}

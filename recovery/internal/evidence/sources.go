package evidence

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/liveness"
)

// A Source is one kind of evidence, and what came of looking for it.
type Source struct {
	Name string `json:"name"`
	// Read is false if the source could not be read, or was not given.
	Read bool `json:"read"`
	// Detail says what it held, or why it was not read.
	Detail string `json:"detail"`
}

// A Gap is a source that exists, could not be read, and has not been dismissed.
type Gap struct{ ID, Message string }

// The names of the sources.
const (
	sourceState       = "the current state"
	sourceBucket      = "the backend's past versions"
	sourceSoftDeleted = "the soft-deleted versions"
	sourceSaved       = "versions that runs saved"
	sourcePreserved   = "preserved states"
	sourceErrored     = "errored.tfstate"
	sourceJournals    = "journals"
	sourceLogs        = "logs of other applies"
	sourceUnlocks     = "tfsafe's record of unlocks"
	sourceTrail       = "the cloud's audit trail"
)

func (l *loader) read(source, format string, args ...any) {
	l.Sources = append(l.Sources, Source{Name: source, Read: true, Detail: plain.Line(fmt.Sprintf(format, args...))})
}

// unread names a source that there was no way to read.
func (l *loader) unread(source, why string) {
	l.Sources = append(l.Sources, Source{Name: source, Detail: why})
}

// gap names a source that exists and could not be read.
func (l *loader) gap(source string, err error) {
	why := l.Redact(plain.Line(err.Error()))
	l.unread(source, why)
	id := "unread-" + tfcli.Digest([]byte(source))[:12]
	if !l.Reconciled.Has(id) && !slices.ContainsFunc(l.Gaps, func(g Gap) bool { return g.ID == id }) {
		l.Gaps = append(l.Gaps, Gap{ID: id, Message: fmt.Sprintf("Could not read %s: %s. Fix that and try again.", source, why)})
	}
}

// WithTrail reads the cloud's audit trail, which may be nil. It returns the calls, and a copy of e that lists that source too.
func (s *Site) WithTrail(ctx context.Context, e *Evidence, trail liveness.Trail) (*Evidence, []liveness.Call) {
	l := &loader{Site: s, Evidence: new(*e)}
	l.Sources = slices.Clone(e.Sources)
	l.Gaps = slices.Clone(e.Gaps)
	return l.Evidence, l.gatherCalls(ctx, trail)
}

func (l *loader) gatherCalls(ctx context.Context, trail liveness.Trail) []liveness.Call {
	if trail == nil {
		l.unread(sourceTrail, "none was given")
		return nil
	}
	if l.Since.IsZero() {
		l.unread(sourceTrail, "nothing says when the incident began; give a time to look back to")
		return nil
	}
	calls, err := trail.Calls(ctx, l.Since, time.Now())
	if err != nil {
		l.gap(sourceTrail, err)
	} else {
		l.read(sourceTrail, "%d calls, from %s on", len(calls), Clock(l.Since))
	}
	return calls
}

package recovery

import (
	"fmt"
	"slices"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfcli"
)

// A Source is one kind of evidence, and what came of looking for it.
type Source struct {
	Name string `json:"name"`
	// Read is false if the source could not be read, or was not given.
	Read bool `json:"read"`
	// Detail says what it held, or why it was not read.
	Detail string `json:"detail"`
}

// The names of the sources.
const (
	sourceState     = "the current state"
	sourceBucket    = "the backend's past versions"
	sourceSaved     = "versions that runs saved"
	sourcePreserved = "preserved states"
	sourceErrored   = "errored.tfstate"
	sourceJournals  = "journals"
	sourceLogs      = "logs of other applies"
	sourceUnlocks   = "tfsafe's record of unlocks"
	sourceTrail     = "the cloud's audit trail"
)

func (in *incident) read(source, format string, args ...any) {
	in.sources = append(in.sources, Source{Name: source, Read: true, Detail: plain.Line(fmt.Sprintf(format, args...))})
}

// unread names a source that there was no way to read.
func (in *incident) unread(source, why string) {
	in.sources = append(in.sources, Source{Name: source, Detail: why})
}

// gap names a source that exists and could not be read, which is a doubt.
func (in *incident) gap(source string, err error) {
	why := in.out.redactor.Redact(plain.Line(err.Error()))
	in.unread(source, why)
	id := "unread-" + tfcli.Digest([]byte(source))[:12]
	if !in.reconciled.has(id) && !slices.ContainsFunc(in.doubts, func(d Doubt) bool { return d.ID == id }) {
		in.doubts = append(in.doubts, Doubt{ID: id, Kind: DoubtUnread, Message: fmt.Sprintf("Could not read %s: %s. Mend that and try again.", source, why)})
	}
}

func (in *incident) gaps() (messages []string) {
	for _, d := range in.doubts {
		if d.Kind == DoubtUnread {
			messages = append(messages, d.Message)
		}
	}
	return messages
}

package ledger

import (
	"context"
	"encoding/json"
	"path"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
)

// A log is a run's events, in parts that count up from 0 and never change.
var logFormat = record.Format[[]json.RawMessage]{Kind: "log", Version: 1}

// LogLimit is how many bytes of a run's events are stored. Later ones are not.
const LogLimit = 8 << 20

// A LogReader follows one run's stored log.
type LogReader struct {
	Ledger *Ledger
	RunID  string

	next int
	// streak is how many parts were found since one was last missing.
	streak int
}

// Next returns the events that follow those it last returned, or none if there are none yet.
func (r *LogReader) Next(ctx context.Context) ([]json.RawMessage, error) {
	// A reader that is behind reads ahead, and one that has caught up asks for little.
	prefix := path.Join(logArea, r.RunID)
	names := make([]string, min(max(r.streak, 1), 16))
	for i := range names {
		names[i] = partName(prefix, r.next+i)
	}
	loose, err := r.Ledger.readLoose(ctx, names...)
	if err != nil {
		return nil, err
	}
	found := batchOf(loose)
	if found[names[0]] == nil {
		found, err = r.Ledger.withArchived(ctx, prefix, loose)
	}
	if err != nil {
		return nil, err
	}
	var events []json.RawMessage
	next := r.next
	for ; found[partName(prefix, next)] != nil; next++ {
		name := partName(prefix, next)
		part, err := logFormat.Decode(r.Ledger.keyOf(name), found[name])
		if err != nil {
			return nil, err
		}
		events = append(events, part...)
	}
	r.streak += len(names)
	if next-r.next < len(names) {
		r.streak = 0
	}
	r.next = next
	return events, nil
}

package ledger

import (
	"context"
	"encoding/json"
	"slices"

	"golang.org/x/sync/errgroup"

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
	parts := make([][]json.RawMessage, min(max(r.streak, 1), 16))
	reads, ctx := errgroup.WithContext(ctx)
	for i := range parts {
		reads.Go(func() (err error) {
			parts[i], _, err = logFormat.Get(ctx, r.Ledger.store, partKey(r.Ledger.key("logs", r.RunID), r.next+i))
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	r.streak += len(parts)
	if missing := slices.IndexFunc(parts, func(part []json.RawMessage) bool { return part == nil }); missing >= 0 {
		parts = parts[:missing]
		r.streak = 0
	}
	r.next += len(parts)
	return slices.Concat(parts...), nil
}

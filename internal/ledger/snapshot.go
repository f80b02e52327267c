package ledger

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
)

var snapshotFormat = record.Format[Snapshot]{Kind: "state-version", Version: 1}

// A Snapshot is a whole state document that an attempt saved during an incident or before a
// guarded write. It holds secrets.
type Snapshot struct {
	RunID string    `json:"run_id"`
	Saved time.Time `json:"saved"`
	// Errored marks the state that the attempt failed to write. Others were read from the backend.
	Errored bool   `json:"errored"`
	Data    []byte `json:"state"`
}

// SaveSnapshot keeps a state document, once, and returns its key.
func (l *Ledger) SaveSnapshot(ctx context.Context, s Snapshot) (string, error) {
	name := "seen"
	if s.Errored {
		name = "errored"
	}
	sum := sha256.Sum256(s.Data)
	key := l.key("secrets", s.RunID, fmt.Sprintf("%s-%x", name, sum[:16]))
	s.Saved = time.Now().UTC()
	if err := putOnce(ctx, l.store, snapshotFormat, key, s); err != nil {
		return "", err
	}
	return key, nil
}

// Snapshots returns the state documents that an attempt saved, in no set order.
func (l *Ledger) Snapshots(ctx context.Context, attemptID string) ([]Snapshot, error) {
	return snapshotFormat.All(ctx, l.store, l.key("secrets", attemptID))
}

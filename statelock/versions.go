package statelock

import (
	"context"
	"time"
)

// A StateVersion is one version of a state, as a versioned bucket keeps it.
type StateVersion struct {
	// ID is the bucket's name for it: a version ID on s3, a generation on gcs.
	ID string `json:"id"`
	// Modified is when it was written, on the bucket's clock.
	Modified time.Time `json:"modified"`
	// Data is the state document, secrets included. It is left out of JSON.
	Data []byte `json:"-"`
}

// A VersionLister reads past versions of one state. The s3 and gcs inspectors
// implement it.
type VersionLister interface {
	// Versions returns the versions written between from and to inclusive, and
	// the last one before from, oldest first. A zero to means no end. A bucket
	// without versioning has only the current version. More than 1,000 versions
	// or 1 GiB is an error, never a partial result.
	Versions(ctx context.Context, from, to time.Time) ([]StateVersion, error)
}

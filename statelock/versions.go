package statelock

import (
	"bytes"
	"context"
	"io"
	"time"
)

// A StateVersion is one version of a state, as a bucket lists it.
type StateVersion struct {
	// ID is the bucket's name for it: a version ID on s3, a generation on gcs.
	ID string `json:"id"`
	// Modified is when it was written, on the bucket's clock.
	Modified time.Time `json:"modified"`
	// Unversioned is true if the bucket's versioning is off or suspended, so that versions before this one may be gone.
	Unversioned bool `json:"unversioned,omitempty"`
	// SoftDeleted is true if the bucket still has it, but it cannot be opened until someone restores it.
	SoftDeleted bool `json:"soft_deleted,omitempty"`
	// Data is the state document, secrets included, unless it has yet to be downloaded. It is left out of JSON.
	Data []byte `json:"-"`
	// Download, which a [VersionBrowser] sets in place of Data, starts to download it.
	Download func(context.Context) (io.ReadCloser, error) `json:"-"`
}

// Open returns the state document as a stream.
func (v StateVersion) Open(ctx context.Context) (io.ReadCloser, error) {
	if v.Download == nil {
		return io.NopCloser(bytes.NewReader(v.Data)), nil
	}
	return v.Download(ctx)
}

// Read returns the whole state document.
func (v StateVersion) Read(ctx context.Context) ([]byte, error) {
	body, err := v.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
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

// A VersionBrowser lists past versions of one state, to be downloaded as they are needed. The s3
// and gcs inspectors implement it.
type VersionBrowser interface {
	// ListVersions is [VersionLister.Versions] with no downloads and no limits. It includes soft-deleted versions.
	ListVersions(ctx context.Context, from, to time.Time) ([]StateVersion, error)
}

package statelock

import "context"

// A Digester is an [Inspector] for a backend that keeps a digest of the state apart from the state, as s3 does in
// DynamoDB. Terraform writes the state and then its digest. A writer that stops in between leaves the two torn, and
// no Terraform command will read that state, not even init.
type Digester interface {
	// CheckDigest reports whether there is a digest, and it is not that of the state. While a
	// writer is at work, that is also true for a moment after each save.
	CheckDigest(ctx context.Context) (torn bool, err error)

	// MendDigest does nothing unless the digest is torn. It then shows the state to approve and, if that returns
	// nil, stores that state's digest, unless someone has changed the digest meanwhile. The state is as
	// stored, so it may be encrypted. Its Data is empty if it is gone.
	MendDigest(ctx context.Context, approve func(StateVersion) error) error
}

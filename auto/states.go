package auto

import (
	"cmp"
	"context"

	"github.com/tfsafe/tfsafe/auto/internal/stores"
	"github.com/tfsafe/tfsafe/safeapply"
)

// StatesUnder is [safeapply.States] for the states that keep their records beside them, under s3://bucket/prefix,
// gs://bucket/prefix or azblob://account/container/prefix. The prefix is a folder, and may be empty.
//
// Credentials and the endpoint come from the environment, as for a store at that URL. given, which may be nil, only adds to that.
func StatesUnder(ctx context.Context, prefix string, given *Config) ([]safeapply.StateInfo, error) {
	records, err := stores.Under(ctx, prefix, cmp.Or(given, &Config{}).getenv)
	if err != nil {
		return nil, err
	}
	return safeapply.States(ctx, records)
}

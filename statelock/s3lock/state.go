package s3lock

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tfsafe/tfsafe/statelock/internal/adapter"
)

func (i *inspector) ReadState(ctx context.Context) ([]byte, error) {
	object, err := i.bucket.find(ctx, i.key, i.key)
	if err != nil {
		return nil, fmt.Errorf("reading the state %q: %w", i.key, err)
	}
	if object == nil {
		return nil, nil
	}
	return adapter.ReadState(object.Body)
}

// find gets a state or its lock file. It returns nil if there is certainly no such object.
func (b *bucket) find(ctx context.Context, stateKey, key string) (*s3.GetObjectOutput, error) {
	object, err := b.get(ctx, key, nil)
	if isDenied(err) {
		// S3 admits that an object is missing only to a caller that may list the whole
		// bucket. One that may list just the state's key can see both objects there.
		listed, listErr := b.lists(ctx, stateKey, key)
		if listErr != nil {
			return nil, fmt.Errorf("this needs s3:GetObject on it and, to see that there is none, s3:ListBucket for the prefix %q: %w",
				stateKey, errors.Join(err, listErr))
		}
		if !listed {
			return nil, nil
		}
		object, err = b.get(ctx, key, nil) // it may have just been made
	}
	if errorCode(err) == "NoSuchKey" {
		return nil, nil
	}
	return object, needs(err, "s3:GetObject on it, and kms:Decrypt if it has a KMS key")
}

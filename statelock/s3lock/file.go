package s3lock

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/internal/adapter"
)

// A lockFile is the object of use_lockfile. Its tag is its ETag.
type lockFile struct {
	bucket *bucket
	key    string
}

func (f *lockFile) read(ctx context.Context) (*statelock.Lock, string, error) {
	object, err := f.bucket.get(ctx, f.key, nil)
	if errorCode(err) == "NoSuchKey" {
		return nil, "", nil
	}
	if err != nil {
		return nil, "", fmt.Errorf("reading the lock file %q: %w", f.key, err)
	}
	defer object.Body.Close()
	lock, err := adapter.ReadLock(object.Body)
	if err != nil {
		return nil, "", fmt.Errorf("reading the lock file %q: %w", f.key, err)
	}
	return lock, aws.ToString(object.ETag), nil
}

func (f *lockFile) remove(ctx context.Context, etag string) error {
	if etag == "" {
		return errUnconditional
	}
	if f.bucket.compatible {
		if err := f.checkConditionalDelete(ctx); err != nil {
			return err
		}
	}
	if err := f.bucket.deleteIf(ctx, f.key, etag); err != nil {
		return fmt.Errorf("deleting the lock file %q: %w", f.key, err)
	}
	return nil
}

var errUnconditional = fmt.Errorf("%w: this server has no conditional delete, so the next holder's lock could be deleted instead; "+
	"stop everything that uses this state, then run `terraform force-unlock`", statelock.ErrNotRemovable)

// checkConditionalDelete tries a delete that must fail on a scratch object,
// because some S3-compatible servers ignore If-Match and say nothing.
func (f *lockFile) checkConditionalDelete(ctx context.Context) error {
	b, scratch := f.bucket, f.key+".tfsafe-"+rand.Text()
	_, err := b.client.PutObject(ctx, &s3.PutObjectInput{Bucket: &b.name, Key: &scratch, Body: strings.NewReader("scratch")},
		func(o *s3.Options) { o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired })
	if err != nil {
		return fmt.Errorf("writing %q, to test the server's conditional delete: %w", scratch, err)
	}
	err = b.deleteIf(ctx, scratch, `"00000000000000000000000000000000"`)
	if err == nil {
		return errUnconditional
	}
	_, _ = b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: &scratch}) // harmless if left
	switch {
	case errors.Is(err, errChanged):
		return nil
	case errorCode(err) == "NotImplemented":
		return errUnconditional
	}
	return fmt.Errorf("testing the server's conditional delete: %w", err)
}

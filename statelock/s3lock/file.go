package s3lock

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tfsafe/tfsafe/internal/httpapi"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/internal/adapter"
)

// A lockFile is the object of use_lockfile. Its tag is its ETag.
type lockFile struct {
	bucket        *bucket
	stateKey, key string
}

func (f *lockFile) read(ctx context.Context) (*statelock.Lock, string, error) {
	object, err := f.bucket.find(ctx, f.stateKey, f.key)
	if err != nil {
		return nil, "", fmt.Errorf("reading the lock file %q: %w", f.key, err)
	}
	if object == nil {
		return nil, absent, nil
	}
	defer object.Body.Close()
	lock, err := adapter.ReadLock(object.Body)
	if err != nil {
		return nil, "", fmt.Errorf("reading the lock file %q: %w", f.key, err)
	}
	return lock, aws.ToString(object.ETag), nil
}

// stillHas asks only for the object's headers, which takes no call to KMS.
func (f *lockFile) stillHas(ctx context.Context, etag string) (bool, error) {
	object, err := f.bucket.head(ctx, f.key, func(o *s3.Options) { o.Retryer = aws.NopRetryer{} })
	switch status := httpapi.Status(err); {
	case err == nil:
		return etag != absent && aws.ToString(object.ETag) == etag, nil
	case status == http.StatusNotFound:
		return etag == absent, nil
	case status/100 == 4 && status != http.StatusTooManyRequests:
		return false, nil // the reply has no body to say why, and the object may only be missing
	}
	return false, fmt.Errorf("looking at the lock file %q: %w", f.key, err)
}

func (f *lockFile) remove(ctx context.Context, etag string) error {
	if etag == "" {
		return errUnconditional
	}
	if err := f.checkRemove(ctx); errors.Is(err, errIgnored) {
		return errUnconditional
	} else if err != nil {
		return err
	}
	if err := f.bucket.deleteIf(ctx, f.key, etag); err != nil {
		return fmt.Errorf("deleting the lock file %q: %w", f.key, err)
	}
	return nil
}

var errUnconditional = fmt.Errorf("%w: this server has no conditional delete, so the next holder's lock could be deleted instead; "+
	"stop everything that uses this state, then run `terraform force-unlock`", statelock.ErrNotRemovable)

func (f *lockFile) write(ctx context.Context, record []byte, etag string) error {
	if err := f.bucket.putIf(ctx, f.key, record, etag); err != nil {
		return fmt.Errorf("writing the lock file %q: %w", f.key, err)
	}
	return nil
}

func (f *lockFile) checkWrite(ctx context.Context) error {
	return f.bucket.writes.run(func() error {
		return f.withScratch(ctx, func(key string) error {
			return tryWrites(func(etag string) error { return f.bucket.putIf(ctx, key, []byte(scratchRecord), etag) })
		})
	})
}

func (f *lockFile) checkRemove(ctx context.Context) error {
	return f.bucket.removals.run(func() error {
		return f.withScratch(ctx, func(key string) error {
			if err := wantCreated(f.bucket.putIf(ctx, key, []byte(scratchRecord), absent)); err != nil {
				return err
			}
			return wantRefusal(f.bucket.deleteIf(ctx, key, wrongTag))
		})
	})
}

func (f *lockFile) withScratch(ctx context.Context, try func(key string) error) error {
	key := scratchName(f.key)
	defer f.bucket.discard(ctx, key)
	if err := try(key); err != nil {
		return fmt.Errorf("testing conditional requests on %q: %w", key, err)
	}
	return nil
}

// Package s3lock inspects and removes the locks of Terraform's s3 backend: the
// lock file, the DynamoDB item, or both.
//
// A removal is a conditional delete, so unlike `terraform force-unlock` it
// cannot take the next holder's lock. It does not stop the holder, which can
// still write state. These locks never expire, and this package adds no expiry.
//
// The inspector is also a [statelock.VersionLister] and a [statelock.Defender].
package s3lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tfsafe/tfsafe/internal/backend/address"
	"github.com/tfsafe/tfsafe/internal/lockpoll"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/internal/adapter"
)

// Opener returns the [statelock.OpenFunc] for s3 backends. The clients must
// reach the backend's own account, region and endpoints. dynamoClient may be
// nil if the backend has no dynamodb_table.
func Opener(s3Client *s3.Client, dynamoClient *dynamodb.Client) statelock.OpenFunc {
	return func(ctx context.Context, b *statelock.Backend) (statelock.Inspector, error) {
		if err := adapter.Accept(b, statelock.S3); err != nil {
			return nil, err
		}
		table := b.Setting("dynamodb_table")
		if s3Client == nil || table != "" && dynamoClient == nil {
			return nil, errors.New("s3lock.Opener needs an S3 client and, for a backend with dynamodb_table, a DynamoDB client")
		}
		bucket, err := newBucket(ctx, s3Client, b)
		if err != nil {
			return nil, err
		}
		i := &inspector{bucket: bucket, key: address.S3Key(b)}
		if table != "" {
			i.places = append(i.places, newLockItem(ctx, dynamoClient, table, bucket.name+"/"+i.key))
		}
		if b.Enabled("use_lockfile") {
			i.places = append(i.places, &lockFile{bucket: bucket, stateKey: i.key, key: i.key + ".tflock"})
		}
		return i, nil
	}
}

// A place is one of the two where a lock can be.
type place interface {
	// read returns the lock, if any, and a tag that only this very record has.
	read(ctx context.Context) (lock *statelock.Lock, tag string, err error)
	// stillHas is a [lockpoll.Sighting.Glance] at this place.
	stillHas(ctx context.Context, tag string) (bool, error)
	// remove returns errChanged unless the record still has this tag.
	remove(ctx context.Context, tag string) error
	// write returns errChanged unless the record still has this tag, or, for
	// the tag absent, unless there is no record.
	write(ctx context.Context, record []byte, tag string) error
	// checkWrite and checkRemove return nil only if the server honours the
	// condition of that request, and errIgnored if it is seen not to.
	checkWrite(ctx context.Context) error
	checkRemove(ctx context.Context) error
}

const absent = ""

var errChanged = errors.New("the lock changed meanwhile")

type inspector struct {
	bucket *bucket
	key    string
	// The item comes first. Terraform takes it last, so if the two disagree,
	// the file may be only a contender's attempt.
	places []place
}

func (i *inspector) Inspect(ctx context.Context) (*statelock.Lock, error) {
	for _, place := range i.places {
		if lock, _, err := place.read(ctx); lock != nil || err != nil {
			return lock, err
		}
	}
	return nil, nil
}

// Sight implements [lockpoll.Sighter]. Its glances go to each place in turn.
func (i *inspector) Sight(ctx context.Context) (lockpoll.Sighting, error) {
	seen := lockpoll.Sighting{Requests: len(i.places)}
	var tags []string
	holding := 0
	for _, place := range i.places {
		half, tag, err := place.read(ctx)
		if err != nil {
			return lockpoll.Sighting{}, err
		}
		tags = append(tags, tag)
		seen.Lock = cmp.Or(seen.Lock, half)
		if half != nil && half.ID == seen.Lock.ID {
			holding++
		}
	}
	seen.Half = seen.Lock != nil && holding < len(i.places)
	turn := -1
	seen.Glance = func(ctx context.Context) (bool, error) {
		turn = (turn + 1) % len(i.places)
		return i.places[turn].stillHas(ctx, tags[turn])
	}
	return seen, nil
}

func (i *inspector) Remove(ctx context.Context, id string) error {
	removed := false
	for _, place := range i.places {
		found, err := removeFrom(ctx, place, id)
		removed = removed || found
		switch {
		case err == nil, errors.Is(err, errChanged):
		case removed:
			// Not wrapped: the sentinels say that nothing was removed.
			return errors.New("the DynamoDB item is removed, but the lock file is not: " + err.Error())
		default:
			return err
		}
	}
	if removed {
		return i.confirmGone(ctx, id)
	}
	return adapter.Refused(ctx, i, id, errChanged)
}

// removeFrom tries again if the record changes, since its holder may be signing it.
func removeFrom(ctx context.Context, from place, id string) (removed bool, err error) {
	err = untilSettled(func() error {
		lock, tag, err := from.read(ctx)
		if err == nil && adapter.Expect(lock, id) == nil {
			err = from.remove(ctx, tag)
			removed = err == nil
		}
		return err
	})
	return removed, err
}

// confirmGone catches a lock of which one half changed and so survived.
func (i *inspector) confirmGone(ctx context.Context, id string) error {
	if len(i.places) > 1 && adapter.Held(ctx, i, id) == nil {
		return fmt.Errorf("half of the lock is still held; try again: %w", errChanged)
	}
	return nil
}

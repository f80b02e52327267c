package s3lock

import (
	"context"
	"crypto/md5"
	"fmt"
	"io"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/tfsafe/tfsafe/statelock"
)

var _ statelock.Digester = (*inspector)(nil)

func (i *inspector) CheckDigest(ctx context.Context) (torn bool, err error) {
	found, err := i.findTear(ctx)
	return found != nil, err
}

func (i *inspector) MendDigest(ctx context.Context, approve func(statelock.StateVersion) error) error {
	found, err := i.findTear(ctx)
	if found == nil {
		return err
	}
	if err := approve(found.state); err != nil {
		return err
	}
	err = found.item.swapDigest(ctx, found.digest, digestOf(found.state.Data))
	if err == nil {
		return nil
	}
	// Someone else may have mended it, or the reply to our write was lost.
	if torn, checkErr := i.CheckDigest(ctx); checkErr == nil && !torn {
		return nil
	}
	return err
}

// A tear is a state, and a digest that is not its own.
type tear struct {
	item   *lockItem
	digest string
	state  statelock.StateVersion
}

// findTear returns nil if Terraform would read the state.
func (i *inspector) findTear(ctx context.Context) (*tear, error) {
	if len(i.places) == 0 {
		return nil, nil
	}
	item, hasTable := i.places[0].(*lockItem)
	if !hasTable {
		return nil, nil
	}
	digest, err := item.readDigest(ctx)
	if digest == "" {
		return nil, err
	}
	// An ETag is the MD5, except with KMS, a customer's key or a multipart upload. So only a match tells anything.
	if head, err := i.bucket.head(ctx, i.key); err == nil && strings.Trim(aws.ToString(head.ETag), `"`) == digest {
		return nil, nil
	}
	state, err := i.readState(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading %q: %w", i.key, needs(err, "s3:GetObject on the state"))
	}
	if digestOf(state.Data) == digest {
		return nil, nil
	}
	// If the digest has moved, a writer saved between the two reads.
	if now, err := item.readDigest(ctx); err != nil || now != digest {
		return nil, err
	}
	return &tear{item: item, digest: digest, state: state}, nil
}

// readState returns the zero value if there is no state.
func (i *inspector) readState(ctx context.Context) (statelock.StateVersion, error) {
	object, err := i.bucket.get(ctx, i.key, nil)
	if errorCode(err) == "NoSuchKey" {
		return statelock.StateVersion{}, nil
	}
	if err != nil {
		return statelock.StateVersion{}, err
	}
	defer object.Body.Close()
	data, err := io.ReadAll(object.Body)
	return statelock.StateVersion{ID: aws.ToString(object.VersionId), Modified: aws.ToTime(object.LastModified), Data: data}, err
}

func digestOf(state []byte) string { return fmt.Sprintf("%x", md5.Sum(state)) }

func (d *lockItem) digestKey() map[string]types.AttributeValue {
	return attribute("LockID", d.lockID+"-md5")
}

// readDigest returns "" if there is none. Terraform also ignores one of the wrong length.
func (d *lockItem) readDigest(ctx context.Context) (string, error) {
	out, err := d.client.GetItem(ctx, &dynamodb.GetItemInput{TableName: &d.table, Key: d.digestKey(), ConsistentRead: aws.Bool(true)})
	if err != nil {
		return "", fmt.Errorf("reading the digest in table %q: %w", d.table, needs(err, "dynamodb:GetItem on the table"))
	}
	if digest, ok := out.Item["Digest"].(*types.AttributeValueMemberS); ok && len(digest.Value) == 2*md5.Size {
		return digest.Value, nil
	}
	return "", nil
}

func (d *lockItem) swapDigest(ctx context.Context, previous, next string) error {
	item := d.digestKey()
	item["Digest"] = &types.AttributeValueMemberS{Value: next}
	_, err := d.client.PutItem(ctx, &dynamodb.PutItemInput{
		TableName: &d.table, Item: item,
		ConditionExpression: aws.String("Digest = :previous"), ExpressionAttributeValues: attribute(":previous", previous),
	})
	if err != nil {
		return fmt.Errorf("writing the digest in table %q: %w", d.table, needs(err, "dynamodb:PutItem on the table"))
	}
	return nil
}

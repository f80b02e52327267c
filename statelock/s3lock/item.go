package s3lock

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/tfsafe/tfsafe/statelock"
)

// A lockItem is the item in dynamodb_table. Its tag is its whole record.
type lockItem struct {
	client           *dynamodb.Client
	table            string
	lockID           string
	writes, removals probe
}

func newLockItem(ctx context.Context, client *dynamodb.Client, table, lockID string) *lockItem {
	d := &lockItem{client: client, table: table, lockID: lockID}
	if reachesAmazonDynamoDB(ctx, client) {
		d.writes.trust()
		d.removals.trust()
	}
	return d
}

func (d *lockItem) read(ctx context.Context) (*statelock.Lock, string, error) {
	record, found, err := d.get(ctx, true)
	if !found {
		return nil, absent, err
	}
	lock, err := statelock.ParseLock([]byte(record))
	if err != nil {
		return nil, "", fmt.Errorf("reading item %q in table %q: %w", d.lockID, d.table, err)
	}
	return lock, record, nil
}

// stillHas makes an eventually consistent read, which takes half the capacity of the other kind.
func (d *lockItem) stillHas(ctx context.Context, record string) (bool, error) {
	now, found, err := d.get(ctx, false, func(o *dynamodb.Options) { o.Retryer = aws.NopRetryer{} })
	return err == nil && now == record && found == (record != absent), err
}

func (d *lockItem) get(ctx context.Context, consistent bool, options ...func(*dynamodb.Options)) (record string, found bool, err error) {
	out, err := d.client.GetItem(ctx, &dynamodb.GetItemInput{TableName: &d.table, Key: attribute("LockID", d.lockID), ConsistentRead: &consistent}, options...)
	if err != nil {
		return "", false, fmt.Errorf("reading the lock in table %q: %w", d.table, needs(err, "dynamodb:GetItem on the table"))
	}
	if info, ok := out.Item["Info"].(*types.AttributeValueMemberS); ok {
		record = info.Value
	}
	return record, len(out.Item) > 0, nil
}

func (d *lockItem) remove(ctx context.Context, record string) error {
	return d.deleteIf(ctx, d.lockID, record)
}

func (d *lockItem) write(ctx context.Context, record []byte, previous string) error {
	return d.putIf(ctx, d.lockID, string(record), previous)
}

func (d *lockItem) deleteIf(ctx context.Context, lockID, record string) error {
	_, err := d.client.DeleteItem(ctx, &dynamodb.DeleteItemInput{
		TableName: &d.table, Key: attribute("LockID", lockID),
		ConditionExpression: aws.String("Info = :record"), ExpressionAttributeValues: attribute(":record", record),
	})
	if err != nil {
		return fmt.Errorf("deleting the lock in table %q: %w", d.table, needs(changed(err), "dynamodb:DeleteItem on the table"))
	}
	return nil
}

func (d *lockItem) putIf(ctx context.Context, lockID, record, previous string) error {
	put := &dynamodb.PutItemInput{
		TableName: &d.table, Item: attribute("LockID", lockID), ConditionExpression: aws.String("attribute_not_exists(LockID)"),
	}
	put.Item["Info"] = &types.AttributeValueMemberS{Value: record}
	if previous != absent {
		put.ConditionExpression = aws.String("Info = :record")
		put.ExpressionAttributeValues = attribute(":record", previous)
	}
	if _, err := d.client.PutItem(ctx, put); err != nil {
		return fmt.Errorf("writing the lock in table %q: %w", d.table, needs(changed(err), "dynamodb:PutItem on the table"))
	}
	return nil
}

func (d *lockItem) checkWrite(ctx context.Context) error {
	return d.writes.run(func() error {
		scratch := scratchName(d.lockID)
		defer func() {
			_ = cleanUp(ctx, func(ctx context.Context) error { return d.deleteIf(ctx, scratch, scratchRecord) })
		}() // harmless if left
		return tryWrites(func(previous string) error { return d.putIf(ctx, scratch, scratchRecord, previous) })
	})
}

func (d *lockItem) checkRemove(ctx context.Context) error {
	return d.removals.run(func() error { return wantRefusal(d.deleteIf(ctx, scratchName(d.lockID), wrongTag)) })
}

func attribute(name, value string) map[string]types.AttributeValue {
	return map[string]types.AttributeValue{name: &types.AttributeValueMemberS{Value: value}}
}

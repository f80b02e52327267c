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
	client *dynamodb.Client
	table  string
	lockID string
}

func (d *lockItem) read(ctx context.Context) (*statelock.Lock, string, error) {
	out, err := d.client.GetItem(ctx, &dynamodb.GetItemInput{
		TableName: &d.table, Key: attribute("LockID", d.lockID), ConsistentRead: aws.Bool(true),
	})
	if err != nil {
		return nil, "", fmt.Errorf("reading the lock in table %q: %w", d.table, err)
	}
	if len(out.Item) == 0 {
		return nil, "", nil
	}
	var record string
	if info, ok := out.Item["Info"].(*types.AttributeValueMemberS); ok {
		record = info.Value
	}
	lock, err := statelock.ParseLock([]byte(record))
	if err != nil {
		return nil, "", fmt.Errorf("reading item %q in table %q: %w", d.lockID, d.table, err)
	}
	return lock, record, nil
}

func (d *lockItem) remove(ctx context.Context, record string) error {
	_, err := d.client.DeleteItem(ctx, &dynamodb.DeleteItemInput{
		TableName: &d.table, Key: attribute("LockID", d.lockID),
		ConditionExpression: aws.String("Info = :record"), ExpressionAttributeValues: attribute(":record", record),
	})
	switch {
	case errorCode(err) == "ConditionalCheckFailedException":
		return errChanged
	case err != nil:
		return fmt.Errorf("deleting the lock in table %q: %w", d.table, err)
	}
	return nil
}

func attribute(name, value string) map[string]types.AttributeValue {
	return map[string]types.AttributeValue{name: &types.AttributeValueMemberS{Value: value}}
}

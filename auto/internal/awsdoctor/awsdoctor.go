// Package awsdoctor answers the doctor's questions about an s3 backend's bucket
// and lock table, with the backend's own credentials. It only reads.
package awsdoctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	dynamotypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	s3types "github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"github.com/tfsafe/tfsafe/auto/internal/inspectors"
	"github.com/tfsafe/tfsafe/internal/s3quirk"
	"github.com/tfsafe/tfsafe/statelock"
)

// Storage is a doctor.Storage for the s3 backend.
type Storage struct{}

// Versioned needs s3:GetBucketVersioning.
func (Storage) Versioned(ctx context.Context, b *statelock.Backend) (bool, error) {
	cfg, err := configure(ctx, b)
	if err != nil || s3quirk.IsDirectoryBucket(*bucket(b)) {
		return false, err
	}
	out, err := inspectors.S3Client(cfg, b).GetBucketVersioning(ctx, &s3.GetBucketVersioningInput{Bucket: bucket(b)})
	return err == nil && out.Status == s3types.BucketVersioningStatusEnabled, err
}

// Encrypted needs s3:GetEncryptionConfiguration.
func (Storage) Encrypted(ctx context.Context, b *statelock.Backend) (bool, error) {
	cfg, err := configure(ctx, b)
	if err != nil {
		return false, err
	}
	_, err = inspectors.S3Client(cfg, b).GetBucketEncryption(ctx, &s3.GetBucketEncryptionInput{Bucket: bucket(b)})
	return err == nil, unlessCode(err, "ServerSideEncryptionConfigurationNotFoundError")
}

// LockExpiries needs s3:GetLifecycleConfiguration for a lock file, and
// dynamodb:DescribeTimeToLive for a lock table.
func (Storage) LockExpiries(ctx context.Context, b *statelock.Backend) ([]string, error) {
	cfg, err := configure(ctx, b)
	if err != nil {
		return nil, err
	}
	rules, fileErr := lockFileExpiries(ctx, inspectors.S3Client(cfg, b), b)
	ttl, tableErr := lockTableExpiries(ctx, inspectors.DynamoDBClient(cfg, b), b)
	return append(rules, ttl...), errors.Join(fileErr, tableErr)
}

func lockFileExpiries(ctx context.Context, client *s3.Client, b *statelock.Backend) (names []string, err error) {
	if !b.Enabled("use_lockfile") {
		return nil, nil
	}
	out, err := client.GetBucketLifecycleConfiguration(ctx, &s3.GetBucketLifecycleConfigurationInput{Bucket: bucket(b)})
	if err != nil {
		return nil, unlessCode(err, "NoSuchLifecycleConfiguration")
	}
	for _, rule := range out.Rules {
		if expires(rule, lockKey(b)) {
			names = append(names, fmt.Sprintf("the bucket's lifecycle rule %q", aws.ToString(rule.ID)))
		}
	}
	return names, nil
}

// largestLock is a generous size for a lock record, in bytes.
const largestLock = 1024

func expires(rule s3types.LifecycleRule, key string) bool {
	// Rules for earlier versions and delete markers leave the current lock alone.
	if rule.Status != s3types.ExpirationStatusEnabled || rule.Expiration == nil || aws.ToInt32(rule.Expiration.Days) == 0 && rule.Expiration.Date == nil {
		return false
	}
	filter := cmp.Or(rule.Filter, &s3types.LifecycleRuleFilter{})
	and := cmp.Or(filter.And, &s3types.LifecycleRuleAndOperator{})
	prefix := cmp.Or(and.Prefix, filter.Prefix, rule.Prefix) //nolint:staticcheck // old rules still have their prefix there
	largerThan := cmp.Or(and.ObjectSizeGreaterThan, filter.ObjectSizeGreaterThan)
	tagged := filter.Tag != nil || len(and.Tags) > 0
	return strings.HasPrefix(key, aws.ToString(prefix)) && aws.ToInt64(largerThan) < largestLock && !tagged
}

func lockKey(b *statelock.Backend) string {
	key := b.Setting("key")
	if b.Workspace() != statelock.DefaultWorkspace {
		prefix := "env:"
		if b.Has("workspace_key_prefix") { // even if empty
			prefix = b.Setting("workspace_key_prefix")
		}
		key = path.Join(prefix, b.Workspace(), key)
	}
	return key + ".tflock"
}

func lockTableExpiries(ctx context.Context, client *dynamodb.Client, b *statelock.Backend) ([]string, error) {
	table := b.Setting("dynamodb_table")
	if table == "" {
		return nil, nil
	}
	out, err := client.DescribeTimeToLive(ctx, &dynamodb.DescribeTimeToLiveInput{TableName: &table})
	if err != nil {
		return nil, err
	}
	ttl := cmp.Or(out.TimeToLiveDescription, &dynamotypes.TimeToLiveDescription{})
	if ttl.TimeToLiveStatus != dynamotypes.TimeToLiveStatusEnabled && ttl.TimeToLiveStatus != dynamotypes.TimeToLiveStatusEnabling {
		return nil, nil
	}
	// Terraform itself never sets the attribute.
	return []string{fmt.Sprintf("the TTL on lock table %q, if anything sets its attribute %q,", table, aws.ToString(ttl.AttributeName))}, nil
}

func configure(ctx context.Context, b *statelock.Backend) (aws.Config, error) {
	if b.Type() != statelock.S3 {
		return aws.Config{}, errors.ErrUnsupported
	}
	return inspectors.AWSConfig(ctx, b)
}

func bucket(b *statelock.Backend) *string { return aws.String(b.Setting("bucket")) }

// unlessCode drops the error by which S3 says that a bucket has no such setting.
func unlessCode(err error, code string) error {
	if api, ok := errors.AsType[smithy.APIError](err); ok && api.ErrorCode() == code {
		return nil
	}
	return err
}

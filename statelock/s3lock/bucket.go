package s3lock

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/internal/address"
)

// A bucket reads objects the way that the backend encrypts them.
type bucket struct {
	client *s3.Client
	name   string
	// compatible is true for a server that speaks S3 but is not Amazon's.
	compatible bool
	// All nil without a customer-provided key.
	algorithm, key, keyMD5 *string
}

func newBucket(client *s3.Client, b *statelock.Backend) (*bucket, error) {
	server, err := address.S3Server(b)
	if err != nil {
		return nil, err
	}
	bucket := &bucket{client: client, name: b.Setting("bucket"), compatible: server != ""}
	if key := b.Setting("sse_customer_key", "AWS_SSE_CUSTOMER_KEY"); key != "" && b.Enabled("encrypt") {
		raw, err := base64.StdEncoding.DecodeString(key)
		if err != nil {
			return nil, errors.New("sse_customer_key or AWS_SSE_CUSTOMER_KEY is not base64")
		}
		sum := md5.Sum(raw)
		bucket.algorithm, bucket.key, bucket.keyMD5 = aws.String("AES256"), &key, aws.String(base64.StdEncoding.EncodeToString(sum[:]))
	}
	return bucket, nil
}

// get reads the current version if version is nil.
func (b *bucket) get(ctx context.Context, key string, version *string) (*s3.GetObjectOutput, error) {
	return b.client.GetObject(ctx, &s3.GetObjectInput{
		Bucket: &b.name, Key: &key, VersionId: version,
		SSECustomerAlgorithm: b.algorithm, SSECustomerKey: b.key, SSECustomerKeyMD5: b.keyMD5,
	})
}

// deleteIf returns errChanged unless the object has this ETag.
func (b *bucket) deleteIf(ctx context.Context, key, etag string) error {
	_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: &key, IfMatch: &etag})
	switch errorCode(err) {
	case "PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey":
		return errChanged
	}
	return err
}

type codedError interface {
	error
	ErrorCode() string
}

func errorCode(err error) string {
	if coded, ok := errors.AsType[codedError](err); ok {
		return coded.ErrorCode()
	}
	return ""
}

package s3lock

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"net/url"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/tfsafe/tfsafe/internal/backend/address"
	"github.com/tfsafe/tfsafe/internal/backend/encryption"
	"github.com/tfsafe/tfsafe/internal/s3quirk"
	"github.com/tfsafe/tfsafe/statelock"
)

// A bucket reads and writes objects with the headers that the backend sends,
// which a bucket's policy may demand.
type bucket struct {
	client *s3.Client
	name   string
	// All nil without a customer-provided key.
	algorithm, key, keyMD5 *string
	encryption             types.ServerSideEncryption
	kmsKey, tags           *string
	acl                    types.ObjectCannedACL
	writes, removals       probe
	matcher                s3quirk.Matcher
}

func newBucket(ctx context.Context, client *s3.Client, b *statelock.Backend) (*bucket, error) {
	server, err := address.S3Server(b)
	if err != nil {
		return nil, err
	}
	bucket := &bucket{client: client, name: b.Setting("bucket"), acl: types.ObjectCannedACL(b.Setting("acl"))}
	if server == "" && reachesAmazonS3(ctx, client) {
		bucket.writes.trust()
		bucket.removals.trust()
	}
	tags := url.Values{}
	for name, value := range b.Map("lock_tags") { // OpenTofu's
		tags.Set(name, value)
		bucket.tags = new(tags.Encode())
	}
	sse, err := encryption.S3(b)
	if err != nil {
		return nil, err
	}
	switch {
	case sse.ManagedKey != "":
		bucket.encryption = types.ServerSideEncryptionAwsKms
		bucket.kmsKey = &sse.ManagedKey
	case sse.CustomerKey != nil:
		bucket.algorithm = aws.String("AES256")
		bucket.key = new(base64.StdEncoding.EncodeToString(sse.CustomerKey))
		bucket.keyMD5 = md5Header(sse.CustomerKey)
	case sse.ServerKey:
		bucket.encryption = types.ServerSideEncryptionAes256
	}
	return bucket, nil
}

func md5Header(data []byte) *string {
	sum := md5.Sum(data)
	return new(base64.StdEncoding.EncodeToString(sum[:]))
}

// get reads the current version if version is nil.
func (b *bucket) get(ctx context.Context, key string, version *string) (*s3.GetObjectOutput, error) {
	return b.client.GetObject(ctx, &s3.GetObjectInput{
		Bucket: &b.name, Key: &key, VersionId: version,
		SSECustomerAlgorithm: b.algorithm, SSECustomerKey: b.key, SSECustomerKeyMD5: b.keyMD5,
	})
}

func (b *bucket) head(ctx context.Context, key string, options ...func(*s3.Options)) (*s3.HeadObjectOutput, error) {
	return b.client.HeadObject(ctx, &s3.HeadObjectInput{
		Bucket: &b.name, Key: &key, SSECustomerAlgorithm: b.algorithm, SSECustomerKey: b.key, SSECustomerKeyMD5: b.keyMD5,
	}, options...)
}

// withoutRecords is the delimiter that folds all the records beside a state into one entry of a listing.
var withoutRecords = new("/")

// lists reports whether key is among the objects under prefix.
func (b *bucket) lists(ctx context.Context, prefix, key string) (bool, error) {
	pages := s3.NewListObjectsV2Paginator(b.client, &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: &prefix, Delimiter: withoutRecords})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return false, err
		}
		for _, object := range page.Contents {
			if aws.ToString(object.Key) == key {
				return true, nil
			}
		}
	}
	return false, nil
}

// putIf returns errChanged unless the object has this ETag, or is absent.
func (b *bucket) putIf(ctx context.Context, key string, data []byte, etag string) error {
	put := func(ifMatch, ifNoneMatch *string) error {
		in := &s3.PutObjectInput{
			Bucket: &b.name, Key: &key, Body: bytes.NewReader(data), ContentType: aws.String("application/json"),
			IfMatch: ifMatch, IfNoneMatch: ifNoneMatch,
			ServerSideEncryption: b.encryption, SSEKMSKeyId: b.kmsKey, ACL: b.acl, Tagging: b.tags,
			SSECustomerAlgorithm: b.algorithm, SSECustomerKey: b.key, SSECustomerKeyMD5: b.keyMD5,
		}
		// Object Lock demands a checksum, and some compatible servers reject the SDK's newer kinds.
		if !s3quirk.IsDirectoryBucket(b.name) {
			in.ContentMD5 = md5Header(data)
		}
		_, err := b.client.PutObject(ctx, in, func(o *s3.Options) { o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired })
		return err
	}
	var err error
	if etag == absent {
		err = put(nil, new("*"))
	} else {
		err = b.ifMatch(ctx, key, etag, func(tag string) error { return put(&tag, nil) })
	}
	return needs(changed(err), "s3:PutObject on that key")
}

// deleteIf returns errChanged unless the object has this ETag.
func (b *bucket) deleteIf(ctx context.Context, key, etag string) error {
	err := b.ifMatch(ctx, key, etag, func(tag string) error {
		_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: &key, IfMatch: &tag})
		return err
	})
	return needs(changed(err), "s3:DeleteObject on that key")
}

func (b *bucket) ifMatch(ctx context.Context, key, etag string, request func(tag string) error) error {
	return b.matcher.Send(etag, request, func() string {
		if etag == wrongTag {
			return "" // a probe, which is meant to be refused
		}
		object, err := b.head(ctx, key)
		if err != nil {
			return ""
		}
		return aws.ToString(object.ETag)
	})
}

func (b *bucket) delete(ctx context.Context, key string) error {
	_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: &key})
	return err
}

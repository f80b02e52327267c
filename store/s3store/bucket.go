package s3store

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"

	"github.com/tfsafe/tfsafe/internal/httpapi"
	"github.com/tfsafe/tfsafe/internal/s3quirk"
	"github.com/tfsafe/tfsafe/store"
	"github.com/tfsafe/tfsafe/store/internal/objects"
)

const writeIDField = "tfsafe-write"

var errNotS3 = errors.New("the answer is not S3's; check the endpoint and any proxy")

// s3Bucket is an [objects.Bucket] in S3.
type s3Bucket struct {
	client *s3.Client
	name   string
	opts   Options
	// compatible means that the client has an endpoint, so the server may not be Amazon's.
	compatible bool
	matcher    s3quirk.Matcher
}

func (b *s3Bucket) Read(ctx context.Context, name string) ([]byte, store.Version, error) {
	value, version, err := b.get(ctx, name)
	if !isDenied(err) {
		return value, version, err
	}
	// S3 admits that an object is missing only to a caller that may list the whole
	// bucket. One that may list the store's prefix can see for itself.
	names, next, listErr := b.Page(ctx, name, "")
	switch {
	case isDenied(listErr):
		return nil, store.Absent, err
	case listErr != nil:
		return nil, store.Absent, listErr
	case !slices.Contains(names, name) && next == "":
		return nil, store.Absent, store.ErrNotFound
	}
	return b.get(ctx, name) // it may have just been made
}

func (b *s3Bucket) get(ctx context.Context, name string) ([]byte, store.Version, error) {
	in := &s3.GetObjectInput{Bucket: &b.name, Key: &name}
	in.SSECustomerAlgorithm, in.SSECustomerKey, in.SSECustomerKeyMD5 = b.opts.customerKeyHeaders()
	out, err := b.client.GetObject(ctx, in, b.configure)
	if codeOf(err) == "NoSuchKey" {
		err = store.ErrNotFound
	}
	if err != nil {
		return nil, store.Absent, err
	}
	defer out.Body.Close()
	value, err := io.ReadAll(out.Body)
	if err != nil {
		return nil, store.Absent, err
	}
	version, err := versionOf(out.ETag)
	return value, version, err
}

func (b *s3Bucket) Write(ctx context.Context, name string, value []byte, expected store.Version, writeID string) (store.Version, error) {
	if b.compatible && expected != store.Absent {
		// MinIO ignores If-Match on a missing object, which would bring a deleted record back.
		if err := b.checkVersion(ctx, name, expected); err != nil {
			return store.Absent, err
		}
	}
	var out *s3.PutObjectOutput
	put := func(ifMatch, ifNoneMatch *string) (err error) {
		in := &s3.PutObjectInput{
			Bucket: &b.name, Key: &name, Body: bytes.NewReader(value), Metadata: map[string]string{writeIDField: writeID},
			IfMatch: ifMatch, IfNoneMatch: ifNoneMatch,
		}
		b.opts.addTo(in)
		if b.compatible && !s3quirk.IsDirectoryBucket(b.name) {
			in.ContentMD5 = md5Header(value) // in place of the checksum that configure turns off
		}
		out, err = b.client.PutObject(ctx, in, b.configure)
		return err
	}
	var err error
	if expected == store.Absent {
		err = put(nil, new("*"))
	} else {
		err = b.ifMatch(ctx, name, expected, func(tag string) error { return put(&tag, nil) })
	}
	if err != nil {
		return store.Absent, writeError(b.opts.advise(err))
	}
	return versionOf(out.ETag)
}

// ifMatch makes a request on condition that the object is at the expected version.
func (b *s3Bucket) ifMatch(ctx context.Context, name string, expected store.Version, request func(tag string) error) error {
	if !b.compatible {
		return request(string(expected))
	}
	return b.matcher.Send(string(expected), request, func() string {
		_, version, _ := b.LastWrite(ctx, name) // unknown leaves the refusal standing
		return string(version)
	})
}

func (b *s3Bucket) LastWrite(ctx context.Context, name string) (string, store.Version, error) {
	in := &s3.HeadObjectInput{Bucket: &b.name, Key: &name}
	in.SSECustomerAlgorithm, in.SSECustomerKey, in.SSECustomerKeyMD5 = b.opts.customerKeyHeaders()
	out, err := b.client.HeadObject(ctx, in, b.configure)
	if err != nil {
		return "", store.Absent, err
	}
	version, err := versionOf(out.ETag)
	return out.Metadata[writeIDField], version, err
}

func (b *s3Bucket) Remove(ctx context.Context, name string, expected store.Version) error {
	// Some servers report success for deleting nothing, and MinIO ignores If-Match here.
	if err := b.checkVersion(ctx, name, expected); err != nil {
		return err
	}
	return writeError(b.ifMatch(ctx, name, expected, func(tag string) error {
		_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: &name, IfMatch: &tag}, b.configure)
		return err
	}))
}

func (b *s3Bucket) Page(ctx context.Context, prefix, token string) (names []string, next string, _ error) {
	in := &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: &prefix}
	if s3quirk.IsDirectoryBucket(b.name) {
		in.Prefix = new(prefix[:strings.LastIndex(prefix, "/")+1])
	}
	if token != "" {
		in.ContinuationToken = &token
	}
	page, err := b.client.ListObjectsV2(ctx, in, b.configure)
	if err != nil {
		return nil, "", err
	}
	if page.Name == nil && page.IsTruncated == nil {
		return nil, "", errNotS3
	}
	for _, object := range page.Contents {
		if name := aws.ToString(object.Key); strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	if aws.ToBool(page.IsTruncated) {
		next = aws.ToString(page.NextContinuationToken)
	}
	return names, next, nil
}

// checkVersion returns [store.ErrConflict] unless the object exists at the expected version.
func (b *s3Bucket) checkVersion(ctx context.Context, name string, expected store.Version) error {
	_, version, err := b.LastWrite(ctx, name)
	if httpapi.Status(err)/100 == 4 {
		// The reply to a HEAD has no body to say whether the object or the bucket is missing.
		_, version, err = b.Read(ctx, name)
	}
	if errors.Is(err, store.ErrNotFound) || err == nil && version != expected {
		return store.ErrConflict
	}
	return err
}

// clockSkewOnly repeats only a request that was refused for this machine's clock, which the SDK then corrects.
var clockSkewOnly = retry.NewStandard(func(o *retry.StandardOptions) {
	o.MaxAttempts = 2
	o.Retryables = []retry.IsErrorRetryable{retry.RetryableError{}}
})

func (b *s3Bucket) configure(o *s3.Options) {
	o.Retryer = clockSkewOnly
	o.DisableLogOutputChecksumValidationSkipped = true
	if b.compatible {
		// Some such servers reject the checksums that the SDK sends by default.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.HTTPClient = closeAfterConflict{o.HTTPClient}
	}
}

// MinIO drops a connection, unannounced, once it has refused a write, which would leave the
// next write on it in doubt. Closing a reply unread keeps its connection from being reused.
type closeAfterConflict struct{ client s3.HTTPClient }

func (c closeAfterConflict) Do(req *http.Request) (*http.Response, error) {
	resp, err := c.client.Do(req)
	if err == nil && resp.StatusCode == http.StatusPreconditionFailed {
		_ = resp.Body.Close()
		resp.Body = http.NoBody
	}
	return resp, err
}

func writeError(err error) error {
	code := codeOf(err)
	switch {
	case httpapi.Status(err) == http.StatusPreconditionFailed, code == "NoSuchKey":
		return store.ErrConflict
	// Of writes that overlap, none need have won, so that is no conflict.
	case code == "ConditionalRequestConflict", code == "SlowDown", httpapi.Status(err) == http.StatusTooManyRequests:
		return objects.Throttled(err)
	}
	return err
}

func codeOf(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	return ""
}

func md5Header(data []byte) *string {
	sum := md5.Sum(data)
	return new(base64.StdEncoding.EncodeToString(sum[:]))
}

func versionOf(etag *string) (store.Version, error) {
	if etag == nil {
		return store.Absent, errNotS3
	}
	return store.Version(*etag), nil
}

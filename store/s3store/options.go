package s3store

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// Options are the headers that a bucket's policy may demand of every write.
// Give the store what the s3 backend has in encrypt, kms_key_id, sse_customer_key and acl.
type Options struct {
	// Encryption is "AES256", "aws:kms" or "aws:kms:dsse". The default is
	// "aws:kms" if there is a KMSKeyID, and otherwise the bucket's own.
	Encryption types.ServerSideEncryption
	// KMSKeyID is the ID, alias or ARN of the key to encrypt with.
	KMSKeyID string
	// CustomerKey is a 32-byte key for SSE-C, in place of the two above.
	CustomerKey []byte
	// ACL is a canned ACL, such as "bucket-owner-full-control". The store holds
	// copies of state, so those that grant access to everyone are refused.
	ACL types.ObjectCannedACL
}

var (
	kmsEncryptions = []types.ServerSideEncryption{types.ServerSideEncryptionAwsKms, types.ServerSideEncryptionAwsKmsDsse}
	privateACLs    = []types.ObjectCannedACL{
		types.ObjectCannedACLPrivate, types.ObjectCannedACLBucketOwnerRead, types.ObjectCannedACLBucketOwnerFullControl,
	}
)

// check validates o and fills in its default.
func (o Options) check() (Options, error) {
	if o.KMSKeyID != "" {
		o.Encryption = cmp.Or(o.Encryption, types.ServerSideEncryptionAwsKms)
	}
	switch {
	case o.ACL != "" && !slices.Contains(privateACLs, o.ACL):
		return o, fmt.Errorf("the S3 store's ACL must be one of %s", privateACLs)
	case o.CustomerKey != nil && (len(o.CustomerKey) != 32 || o.Encryption != ""):
		return o, errors.New("the S3 store's customer key must be 32 bytes, and its only encryption")
	case slices.Contains(kmsEncryptions, o.Encryption):
	case o.KMSKeyID != "":
		return o, fmt.Errorf("with a KMS key, the S3 store's encryption must be one of %s", kmsEncryptions)
	case o.Encryption != "" && o.Encryption != types.ServerSideEncryptionAes256:
		return o, fmt.Errorf("the S3 store's encryption must be AES256 or one of %s", kmsEncryptions)
	}
	return o, nil
}

func (o Options) addTo(in *s3.PutObjectInput) {
	in.ServerSideEncryption = o.Encryption
	in.ACL = o.ACL
	in.SSECustomerAlgorithm, in.SSECustomerKey, in.SSECustomerKeyMD5 = o.customerKeyHeaders()
	if o.KMSKeyID != "" {
		in.SSEKMSKeyId = &o.KMSKeyID
	}
}

// customerKeyHeaders are all nil without such a key.
func (o Options) customerKeyHeaders() (algorithm, key, keyMD5 *string) {
	if o.CustomerKey == nil {
		return nil, nil, nil
	}
	return new("AES256"), new(base64.StdEncoding.EncodeToString(o.CustomerKey)), md5Header(o.CustomerKey)
}

// advise names a common cause of a denied write, which S3's answer does not.
func (o Options) advise(err error) error {
	if !isDenied(err) || o.Encryption != "" || o.CustomerKey != nil {
		return err
	}
	return fmt.Errorf("%w; if the bucket's policy demands an encryption header, "+
		"set the store's encryption (encrypt in the backend, or ?sse=AES256 or ?kms_key_id= in a store's URL)", err)
}

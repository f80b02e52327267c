// Package azurekey puts a customer-provided key in the form that Azure's SDK takes.
package azurekey

import (
	"crypto/sha256"
	"encoding/base64"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
)

// Headers returns nil for no key.
func Headers(key []byte) *blob.CPKInfo {
	if key == nil {
		return nil
	}
	sum := sha256.Sum256(key)
	return &blob.CPKInfo{
		EncryptionAlgorithm: new(blob.EncryptionAlgorithmTypeAES256),
		EncryptionKey:       new(base64.StdEncoding.EncodeToString(key)),
		EncryptionKeySHA256: new(base64.StdEncoding.EncodeToString(sum[:])),
	}
}

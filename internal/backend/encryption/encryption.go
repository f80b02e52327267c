// Package encryption reads how a backend has its server encrypt the state, so
// that locks and records are read and written the same way. No error repeats a key.
package encryption

import (
	"encoding/base64"
	"errors"
	"os"

	"github.com/tfsafe/tfsafe/statelock"
)

// Settings are a backend's server-side encryption. The zero value leaves it to the bucket.
type Settings struct {
	// ServerKey asks S3 for a key of its own (SSE-S3).
	ServerKey bool
	// ManagedKey names a KMS key or, on Azure, an encryption scope.
	ManagedKey string
	// CustomerKey is sent with every read and write.
	CustomerKey []byte
}

// S3 returns the settings of an s3 backend, which ignores its keys unless encrypt is on.
func S3(b *statelock.Backend) (Settings, error) {
	kmsKey := b.Setting("kms_key_id")
	customerKey := b.Setting("sse_customer_key", "AWS_SSE_CUSTOMER_KEY")
	switch {
	case !b.Enabled("encrypt"):
		return Settings{}, nil
	case kmsKey != "":
		return Settings{ManagedKey: kmsKey}, nil
	case customerKey == "":
		return Settings{ServerKey: true}, nil
	}
	key, err := base64.StdEncoding.DecodeString(customerKey)
	if err != nil {
		return Settings{}, errors.New("sse_customer_key or AWS_SSE_CUSTOMER_KEY is not base64")
	}
	return Settings{CustomerKey: key}, nil
}

// GCS returns the settings of a gcs backend. They cover its state, but not its lock.
func GCS(b *statelock.Backend) (Settings, error) {
	encoded := b.Setting("encryption_key", "GOOGLE_ENCRYPTION_KEY")
	if encoded == "" {
		return Settings{ManagedKey: b.Setting("kms_encryption_key", "GOOGLE_KMS_ENCRYPTION_KEY")}, nil
	}
	if contents, err := os.ReadFile(b.Path(encoded)); err == nil {
		encoded = string(contents)
	}
	key, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return Settings{}, errors.New("encryption_key or GOOGLE_ENCRYPTION_KEY is neither base64 nor a file that holds it")
	}
	return Settings{CustomerKey: key}, nil
}

// Azure returns the settings of an azurerm backend, which only OpenTofu has.
func Azure(b *statelock.Backend) (Settings, error) {
	encoded := b.Setting("customer_provided_key", "ARM_CUSTOMER_PROVIDED_KEY")
	if encoded == "" {
		// The misspelt variable is the one that OpenTofu reads.
		return Settings{ManagedKey: b.Setting("encryption_scope", "ARM_ENCYRPTION_SCOPE")}, nil //nolint:misspell // see above
	}
	key, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(key) != 32 {
		return Settings{}, errors.New("customer_provided_key or ARM_CUSTOMER_PROVIDED_KEY is not 32 bytes in base64")
	}
	return Settings{CustomerKey: key}, nil
}

// HasOwnKey reports whether a state is under a key that its backend names, so that
// access to its bucket is not enough to read it. A key that cannot be read counts.
func HasOwnKey(b *statelock.Backend) bool {
	var settings Settings
	var err error
	switch b.State().Backend {
	case statelock.S3:
		settings, err = S3(b)
	case statelock.GCS:
		settings, err = GCS(b)
	case statelock.Azure:
		settings, err = Azure(b)
	}
	return err != nil || settings.ManagedKey != "" || settings.CustomerKey != nil
}

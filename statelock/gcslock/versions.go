package gcslock

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/internal/adapter"
)

func (i *inspector) Versions(ctx context.Context, from, to time.Time) ([]statelock.StateVersion, error) {
	header, err := encryptionHeader(i.backend)
	if err != nil {
		return nil, err
	}
	listed, err := i.bucket.list(ctx, i.stateName, noncurrentAlso)
	if err != nil {
		return nil, fmt.Errorf("listing the versions of %q: %w", i.stateName, err)
	}
	return adapter.Versions(ctx, listed, from, to, func(ctx context.Context, generation string) (io.ReadCloser, error) {
		return i.bucket.download(ctx, i.stateName, generation, header)
	})
}

// encryptionHeader carries the customer-supplied key, which covers the state but not the lock.
func encryptionHeader(b *statelock.Backend) (http.Header, error) {
	setting := b.Setting("encryption_key", "GOOGLE_ENCRYPTION_KEY")
	if setting == "" {
		return nil, nil
	}
	if contents, err := os.ReadFile(b.Path(setting)); err == nil {
		setting = string(contents)
	}
	key, err := base64.StdEncoding.DecodeString(setting)
	if err != nil {
		return nil, errors.New("encryption_key or GOOGLE_ENCRYPTION_KEY is neither base64 nor a file that holds it")
	}
	sum := sha256.Sum256(key)
	return http.Header{
		"X-Goog-Encryption-Algorithm":  {"AES256"},
		"X-Goog-Encryption-Key":        {base64.StdEncoding.EncodeToString(key)},
		"X-Goog-Encryption-Key-Sha256": {base64.StdEncoding.EncodeToString(sum[:])},
	}, nil
}

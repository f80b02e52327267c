// Package lockcheck finds the servers that accept Terraform's lock and keep nobody out:
// an http server that grants every LOCK, and an S3 server that ignores If-None-Match.
package lockcheck

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// A Checker is a [statelock.Inspector] whose server may not really lock.
type Checker interface {
	// CheckExclusion returns nil if a second locker is refused, and [statelock.ErrLockingOff] if it
	// is not. Any other error means that there was no answer. It leaves a holder's lock alone.
	CheckExclusion(ctx context.Context) error
}

// A pass says that a state's lock kept a second locker out.
type pass struct {
	// Settings is a digest of the settings that chose the lock.
	Settings string    `json:"settings"`
	Checked  time.Time `json:"checked"`
}

var passFormat = record.Format[pass]{Kind: "lockcheck", Version: 1}

const checkTimeout = 30 * time.Second

// Ensure returns an error that wraps [statelock.ErrLockingOff] if the backend is seen not to lock. Its only
// other error is ctx's. inspector may be nil.
//
// Only a pass is remembered. With no answer, the write goes ahead, since Terraform's own lock
// reports an outage better, and the next one checks again.
func Ensure(ctx context.Context, records store.Store, state statelock.State, inspector statelock.Inspector, backend *statelock.Backend) error {
	checker, ok := inspector.(Checker)
	if !ok {
		return nil
	}
	key := "lockcheck/" + state.Key()
	settings := lockSettings(backend)
	last, version, readErr := passFormat.Get(ctx, records, key)
	if readErr == nil && last.Settings == settings {
		return nil
	}
	checking, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	err := checker.CheckExclusion(checking)
	if errors.Is(err, statelock.ErrLockingOff) {
		return err
	}
	if err == nil && readErr == nil {
		_, _ = passFormat.Put(ctx, records, key, pass{settings, time.Now().UTC()}, version) // if it is lost, the next write checks again
	}
	return ctx.Err()
}

// lockSettings covers what can move a lock while its state stays. An s3 endpoint is part of the state's key.
func lockSettings(b *statelock.Backend) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", []string{
		withoutCredentials(b.Setting("lock_address", "TF_HTTP_LOCK_ADDRESS")),
		b.Setting("lock_method", "TF_HTTP_LOCK_METHOD"),
		b.Setting("use_lockfile"),
		b.Setting("dynamodb_table"),
	}))
	return hex.EncodeToString(sum[:16])
}

// withoutCredentials drops the parts of an address that may hold a token, which changes with each job.
func withoutCredentials(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return u.Scheme + "://" + u.Host + u.EscapedPath()
}

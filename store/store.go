// Package store is the small key-value interface behind everything tfsafe
// remembers: apply durations, run records, journals, holds, queues and the
// audit trail.
//
// A store promises compare-and-swap on single keys, and reads that see every
// finished write. It promises nothing across keys, and it does not encrypt.
// Runs coordinate only with runs that use the same store. Package auto keeps
// one beside the state unless another is named.
//
// [Dir] keeps records in a directory. Packages s3store, gcsstore, azurestore
// and pgstore share them between machines, and package storetest checks an
// implementation of your own.
package store

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A Store holds values under keys that pass [CheckKey].
//
// Implementations must be safe for concurrent use by goroutines and processes,
// and must return promptly once the context ends. A write that returns nil is
// durable. One that returns [ErrConflict] did not happen. After any other
// error it may or may not have happened.
//
// A store should also be a [fmt.Stringer] that says where it is, without
// secrets, and in the same words for every client.
type Store interface {
	// Get returns the value of key and its version, or [ErrNotFound].
	Get(ctx context.Context, key string) ([]byte, Version, error)

	// Put writes value if key is at the expected version, and returns the new
	// version. Expecting [Absent] creates the key. Any mismatch is [ErrConflict].
	Put(ctx context.Context, key string, value []byte, expected Version) (Version, error)

	// Delete removes key if it is at the expected version. Any mismatch,
	// a missing key included, is [ErrConflict].
	Delete(ctx context.Context, key string, expected Version) error

	// List returns, sorted bytewise, every key that starts with parent and a
	// slash. Its cost must not depend on the keys elsewhere.
	List(ctx context.Context, parent string) ([]string, error)
}

// A Version is an opaque token that differs whenever a key's value differs.
// Writing an earlier value again may bring back its earlier version.
type Version string

// Absent is the version of a key that does not exist.
const Absent Version = ""

var (
	// ErrNotFound means that the key does not exist.
	ErrNotFound = errors.New("key not found")
	// ErrConflict means that the key was not at the expected version.
	ErrConflict = errors.New("key was changed by someone else; read it again")
	// ErrInvalidKey means that a key failed [CheckKey].
	ErrInvalidKey = errors.New("invalid store key")
	// ErrCorrupt means that a record could not be decoded.
	ErrCorrupt = errors.New("it is corrupt and was left untouched; restore it from a backup, or inspect and delete it")
	// ErrNewerFormat means that a later release of tfsafe wrote a record.
	ErrNewerFormat = errors.New("it has a newer format and was left untouched; upgrade tfsafe")
)

// A RecordError names a record that tfsafe can neither read nor overwrite.
type RecordError struct {
	Key string
	Err error // wraps ErrCorrupt or ErrNewerFormat
}

func (e *RecordError) Error() string { return fmt.Sprintf("record %s: %v", e.Key, e.Err) }
func (e *RecordError) Unwrap() error { return e.Err }

// A DeniedError means that the store's server refused a request for want of a permission.
type DeniedError struct {
	Err error
	// Step says in words what to do with Grant.
	Step string
	// Grant is the text that gives all the access that the store needs: IAM
	// policy statements as a JSON array, the name of a role, or SQL.
	Grant string
}

func (e *DeniedError) Error() string { return fmt.Sprintf("%v; %s: %s", e.Err, e.Step, e.Grant) }
func (e *DeniedError) Unwrap() error { return e.Err }

const maxKeyLength, maxSegmentLength = 512, 128

var keyPattern = regexp.MustCompile(`^[a-z0-9_-]+(/[a-z0-9_-]+)*$`)

// CheckKey returns [ErrInvalidKey] unless key is at most 512 bytes of
// slash-separated segments, each 1 to 128 of a-z, 0-9, "_" and "-". Such a key
// is safe as a file path or an object name.
func CheckKey(key string) error {
	tooLong := func(segment string) bool { return len(segment) > maxSegmentLength }
	if len(key) > maxKeyLength || !keyPattern.MatchString(key) || slices.ContainsFunc(strings.Split(key, "/"), tooLong) {
		return fmt.Errorf("%w %.80q: use a-z, 0-9, _ and - between slashes", ErrInvalidKey, key)
	}
	return nil
}

package home

import (
	"errors"
	"fmt"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/store"
)

var (
	// ErrNoPlace means that a backend cannot keep records beside its state.
	ErrNoPlace = errors.New("no place for records beside the state")
	// ErrDirectory is why a named directory is used without becoming the home.
	ErrDirectory = errors.New("a directory may vanish with its machine, so it becomes a remote state's home only if the records are moved to it")
	// ErrNeedsNamedStore refuses a write, beside a state, of a record that is not that
	// state's. It is also a [store.ErrInvalidKey], so nobody tries it again.
	ErrNeedsNamedStore error = needsNamedStoreError{}
)

type needsNamedStoreError struct{}

func (needsNamedStoreError) Error() string {
	return "only a state's own records are kept beside it; name a store for what spans states, such as change locks"
}

func (needsNamedStoreError) Is(target error) bool { return target == store.ErrInvalidKey }

// An ElsewhereError means that the state's records are not in the store that the caller has.
type ElsewhereError struct {
	Home Home
	// Named is the caller's store, or "" if none was named.
	Named string
}

func (e *ElsewhereError) Error() string {
	where := "this state's records are " + e.Home.String()
	switch {
	case e.Named == "":
		return where + "; name that store, or move them beside the state"
	case e.Home.Beside:
		return fmt.Sprintf("%s, not in %s; name no store, or move them to that one", where, plain.Line(e.Named))
	case e.Named == e.Home.Name:
		return where + ", but the store that has that name here is another, or has been emptied; " +
			"use the original, or if it is gone, move the state's home and abandon its records"
	}
	return fmt.Sprintf("%s, not in %s; name the first store, or move them to the second", where, plain.Line(e.Named))
}

// A NoStoreError means that no store was named, and none can be used beside the state.
type NoStoreError struct {
	// Err may be [ErrNoPlace], a [*store.DeniedError] or a [*ConditionsError].
	Err error
}

func (e *NoStoreError) Error() string {
	if errors.Is(e.Err, ErrNoPlace) {
		return fmt.Sprintf("%v; name a store that everyone who works on this state shares", e.Err)
	}
	// The cause comes last, since it may end in text to paste.
	return fmt.Sprintf("no store is named, and records cannot be kept beside the state: %v", e.Err)
}

func (e *NoStoreError) Unwrap() error { return e.Err }

// A ConditionsError means that a store's server does not honour conditional writes.
type ConditionsError struct {
	Store string
	// Fault is what the server did.
	Fault string
}

func (e *ConditionsError) Error() string {
	return fmt.Sprintf("the store (%s) %s, so runs could overwrite each other's holds; upgrade its server, or name a store on another",
		plain.Line(e.Store), e.Fault)
}

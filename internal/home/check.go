package home

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/tfsafe/tfsafe/internal/httpapi"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

const cleanupTimeout = 10 * time.Second

// CheckConditions tests the two conditions that records rely on: a create fails
// if the key exists, and an update succeeds only at the current version. Some
// servers ignore them and say nothing. It makes four writes to a scratch key
// among the state's, and deletes it. A server that fails gives a [*ConditionsError].
func CheckConditions(ctx context.Context, s store.Store, state statelock.State) error {
	key := "check/" + state.Key() + "/" + record.NewID()
	first, err := s.Put(ctx, key, []byte("0"), store.Absent)
	if err != nil {
		return judge(s, err, nil, "refused to create a record that did not exist")
	}
	err = checkUpdates(ctx, s, key, first)
	return cmp.Or(err, removeScratch(ctx, s, key))
}

func checkUpdates(ctx context.Context, s store.Store, key string, first store.Version) error {
	for i, step := range []struct {
		expected store.Version
		want     error
		fault    string
	}{
		{store.Absent, store.ErrConflict, "let a record be created twice"},
		{first, nil, "refused to update a record at its current version"},
		{first, store.ErrConflict, "let a record be updated at an old version"},
	} {
		// The values differ because a version may be a digest of the value.
		_, err := s.Put(ctx, key, fmt.Append(nil, i+1), step.expected)
		if err := judge(s, err, step.want, step.fault); err != nil {
			return err
		}
	}
	return nil
}

// judge blames the server only for a definite answer. An outage proves nothing.
func judge(s store.Store, got, want error, fault string) error {
	switch {
	case errors.Is(got, want):
		return nil
	case got == nil, errors.Is(got, store.ErrConflict):
		return &ConditionsError{Store: nameOf(s), Fault: fault}
	case httpapi.Status(got) == http.StatusNotImplemented:
		return &ConditionsError{Store: nameOf(s), Fault: "does not implement conditional writes"}
	}
	return got
}

func removeScratch(ctx context.Context, s store.Store, key string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	_, version, err := s.Get(ctx, key)
	if err != nil {
		return err
	}
	return s.Delete(ctx, key, version)
}

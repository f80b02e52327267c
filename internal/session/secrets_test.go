package session_test

import (
	"context"
	"testing"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/memstore"
	"github.com/tfsafe/tfsafe/internal/session"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyTheStoreBesideAStateWithItsOwnKeyGetsACopy(t *testing.T) {
	for name, test := range map[string]struct {
		setting, key   string
		beside, stored bool
	}{
		"a KMS key and a named store":        {setting: "kms_key_id", key: "alias/state"},
		"a customer's key and a named store": {setting: "sse_customer_key", key: "a2V5"},
		"a KMS key and the store beside":     {setting: "kms_key_id", key: "alias/state", beside: true, stored: true},
		"no key and a named store":           {setting: "kms_key_id", stored: true},
	} {
		t.Run(name, func(t *testing.T) {
			ctx := t.Context()
			t.Setenv("XDG_STATE_HOME", t.TempDir())
			settings := map[string]string{"bucket": "b", "key": "k", "region": "us-east-1", "encrypt": "true", test.setting: test.key}
			backend, err := statelock.NewBackend(statelock.S3, settings, nil, &statelock.BackendOptions{Getenv: func(string) string { return "" }})
			must(t, err)
			records := memstore.New()
			stores := session.Stores{Named: records}
			if test.beside {
				stores = session.Stores{Beside: func(context.Context, *statelock.Backend) (store.Store, error) { return records, nil }}
			}
			open := func() *session.Session {
				s, err := session.Open(ctx, session.Config{Backend: backend, Stores: stores, Warn: t.Logf})
				must(t, err)
				_, err = s.Claim(ctx)
				must(t, err)
				return s
			}
			wantCopies := func(l *ledger.Ledger, id string, want bool) {
				t.Helper()
				if found, err := l.Snapshots(ctx, id); err != nil || len(found) > 0 != want {
					t.Errorf("%v has %d copies, %v", l.Store(), len(found), err)
				}
			}

			id := record.NewID()
			_, err = open().Ledger.SaveSnapshot(ctx, ledger.Snapshot{RunID: id, Data: []byte("state")})
			must(t, err)
			later := open()
			wantCopies(later.Ledger, id, true)
			wantCopies(ledger.Of(records, backend), id, test.stored)

			other := memstore.New()
			_, err = later.MoveStore(ctx, session.Move{To: other, By: "oncall"})
			must(t, err)
			wantCopies(ledger.Of(other, backend), id, test.key == "")
		})
	}
}

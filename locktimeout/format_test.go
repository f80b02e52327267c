package locktimeout

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record/recordtest"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// The sample stands for what is in users' stores. Never edit it to make this pass.
func TestFormat1StillOpens(t *testing.T) {
	recordtest.OpensWhole(t, historyFormat, "testdata/format-1/history/*.json")

	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2026, 6, 2, 0, 0, 0, 0, time.UTC))) // or the sample would age out
		dir, err := store.NewDir("testdata/format-1")
		if err != nil {
			t.Fatal(err)
		}
		history, err := New(dir, nil)
		if err != nil {
			t.Fatal(err)
		}
		r, err := history.Recommend(t.Context(), statelock.State{Backend: statelock.S3, Location: "state/prod.tfstate"})
		if err != nil || r.Samples != 4 || r.Longest != 83*time.Minute || r.Typical != 40*time.Second {
			t.Errorf("got %+v, %v", r, err)
		}
	})
}

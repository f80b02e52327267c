package gcslock_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/gcslock"
)

// Cloud Storage's default: no versioning, and soft delete.
func TestVersionsOfADefaultBucket(t *testing.T) {
	const page = `{"kind":"storage#objects","items":[{"name":"default.tfstate",%s}]}`
	mux := http.NewServeMux()
	mux.HandleFunc("/storage/v1/b/states", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{}`) })
	mux.HandleFunc("/storage/v1/b/states/o", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("softDeleted") == "true" {
			fmt.Fprintf(w, page, `"generation":"1","timeCreated":"2020-01-01T00:00:00Z","softDeleteTime":"2020-01-02T00:00:00Z"`)
			return
		}
		fmt.Fprintf(w, page, `"generation":"2","timeCreated":"2020-01-02T00:00:00Z"`)
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	settings := testlab.Settings{"bucket": "states", "storage_custom_endpoint": server.URL + "/storage/v1"}
	b, err := statelock.ReadBackend(testlab.Recorded(t, "gcs", settings), nil)
	if err != nil {
		t.Fatal(err)
	}
	inspector, err := gcslock.Opener(server.Client())(t.Context(), b)
	if err != nil {
		t.Fatal(err)
	}
	got, err := inspector.(statelock.VersionBrowser).ListVersions(t.Context(), time.Time{}, time.Time{})
	if err != nil || len(got) != 2 || !got[0].SoftDeleted || got[1].SoftDeleted || !got[1].Unversioned {
		t.Errorf("got %+v, %v", got, err)
	}
}

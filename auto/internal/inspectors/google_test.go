package inspectors

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/gcslock"
)

func TestGCSFollowsTheBackendsSettings(t *testing.T) {
	var seen transcript
	storage := serve(t, func(w http.ResponseWriter, r *http.Request) {
		seen.add("%s %s", r.URL.Path, r.Header.Get("Authorization"))
		fmt.Fprint(w, `{"kind":"storage#objects"}`)
	})
	signIn := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":%q}`, r.PostFormValue("refresh_token"))
	})
	user := func(name string) string {
		return fmt.Sprintf(`{"type":"authorized_user","client_id":"c","client_secret":"s","refresh_token":%q,"token_uri":%q}`, name, signIn)
	}
	// Without this file, Google's library would go on to ask the metadata server.
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", tempFile(t, user("default")))

	for token, test := range map[string]struct {
		settings settings
		env      env
	}{
		"default": {},
		"token":   {settings{"access_token": "token", "credentials": user("overruled")}, nil},
		"inline":  {settings{"credentials": user("inline")}, env{"GOOGLE_CREDENTIALS": user("overruled")}},
		"file":    {nil, env{"GOOGLE_BACKEND_CREDENTIALS": tempFile(t, user("file")), "GOOGLE_CREDENTIALS": user("overruled")}},
	} {
		t.Run(token, func(t *testing.T) {
			all := settings{"bucket": "states", "storage_custom_endpoint": storage + "/storage/v1/"}
			maps.Copy(all, test.settings)
			wantFree(t, open(t, backend(t, statelock.GCS, all, test.env)))
			seen.want(t, "/storage/v1/b/states/o Bearer "+token)
		})
	}
}

// fakeStorage answers for every host in memory.
type fakeStorage struct{ transcript }

func (f *fakeStorage) RoundTrip(r *http.Request) (*http.Response, error) {
	f.add("%s%s", r.URL.Host, r.URL.Path)
	w := httptest.NewRecorder()
	fmt.Fprint(w, `{"kind":"storage#objects"}`)
	return w.Result(), nil
}

func TestGCSStaysInItsUniverse(t *testing.T) {
	for _, b := range []*statelock.Backend{
		backend(t, statelock.GCS, settings{"bucket": "states", "universe_domain": "cloud.invalid"}, nil),
		backend(t, statelock.GCS, settings{"bucket": "states"}, env{"GOOGLE_BACKEND_UNIVERSE_DOMAIN": "cloud.invalid"}),
	} {
		storage := &fakeStorage{}
		wantFree(t, must(gcslock.Opener(&http.Client{Transport: storage})(t.Context(), b))(t))
		storage.want(t, "storage.cloud.invalid/storage/v1/b/states/o")
	}
}

func TestGCSTokenFollowsNoRedirect(t *testing.T) {
	other := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("another server was asked") })
	storage := serve(t, http.RedirectHandler(other, http.StatusFound).ServeHTTP)
	inspector := open(t, backend(t, statelock.GCS, settings{"bucket": "states", "access_token": "abc", "storage_custom_endpoint": storage}, nil))
	if lock, err := inspector.Inspect(t.Context()); err == nil {
		t.Errorf("Inspect = %+v, want an error", lock)
	}
}

package bearer_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/tfsafe/tfsafe/internal/bearer"
)

func TestTokenReachesOnlyItsServer(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if to := r.FormValue("redirect"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
			return
		}
		_, _ = io.WriteString(w, r.Header.Get("Authorization"))
	})
	ours, other := httptest.NewServer(echo), httptest.NewServer(echo)
	defer ours.Close()
	defer other.Close()
	server, _ := bearer.ParseServer(ours.URL)
	original := &http.Client{}
	scoped := bearer.Client(original, server, "token")

	for _, c := range []struct {
		client    *http.Client
		url, want string
	}{
		{scoped, ours.URL, "Bearer token"},
		{scoped, ours.URL + "?redirect=/moved", "Bearer token"},
		{scoped, ours.URL + "?redirect=" + other.URL, ""},
		{scoped, other.URL, ""},
		{original, ours.URL, ""},
		{bearer.Client(original, server, ""), ours.URL, ""},
	} {
		resp, err := c.client.Get(c.url)
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		if err != nil || string(got) != c.want {
			t.Errorf("%s saw %q (error %v), want %q", c.url, got, err, c.want)
		}
	}
}

func TestParseServer(t *testing.T) {
	if u, ok := bearer.ParseServer("https://example.com/api/v3/"); !ok || u.String() != "https://example.com/api/v3" {
		t.Errorf("got %v, %t", u, ok)
	}
	for _, address := range []string{
		"", "example.com", "ftp://example.com", "https://a:b@example.com", "https://example.com?token=a", "https://example.com#a", "https://%",
	} {
		if _, ok := bearer.ParseServer(address); ok {
			t.Errorf("accepted %q", address)
		}
	}
}

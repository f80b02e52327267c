// Package bearer sends a token to one server and no other.
package bearer

import (
	"net/http"
	"net/url"
	"strings"
)

// ParseServer parses an http or https address, and drops its trailing slash. It
// refuses credentials, a query or a fragment, so the result is safe to print.
func ParseServer(address string) (*url.URL, bool) {
	u, err := url.Parse(strings.TrimRight(address, "/"))
	if err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" || u.User != nil || u.RawQuery+u.Fragment != "" {
		return nil, false
	}
	return u, true
}

// Client returns a copy of client that adds token to its requests to server.
// Redirects to another host, port or scheme are followed without it.
func Client(client *http.Client, server *url.URL, token string) *http.Client {
	scoped := *client
	if scoped.Transport == nil {
		scoped.Transport = http.DefaultTransport
	}
	if token != "" {
		scoped.Transport = &transport{scoped.Transport, server, token}
	}
	return &scoped
}

type transport struct {
	next   http.RoundTripper
	server *url.URL
	token  string
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme == t.server.Scheme && req.URL.Host == t.server.Host {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+t.token)
	}
	return t.next.RoundTrip(req)
}

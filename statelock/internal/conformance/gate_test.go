package conformance

import (
	"net/http"
	"sync"
	"testing"

	"github.com/tfsafe/tfsafe/statelock"
)

// A gate stops a removal after it has read the lock, just before the request that removes it.
type gate struct {
	reached chan chan struct{}
	armed   chan struct{}
}

func newGate() *gate { return &gate{reached: make(chan chan struct{}), armed: make(chan struct{}, 1)} }

// pass is called before each request that would remove a lock.
func (g *gate) pass() {
	select {
	case <-g.armed:
		proceed := make(chan struct{})
		g.reached <- proceed
		<-proceed
	default:
	}
}

// hold starts a removal, stops it at the gate, and returns the function that lets it end.
func (g *gate) hold(t *testing.T, inspector statelock.Inspector, id string) func() error {
	t.Helper()
	result := make(chan error, 1)
	g.armed <- struct{}{}
	go func() { result <- inspector.Remove(t.Context(), id) }()
	select {
	case err := <-result:
		t.Fatalf("Remove = %v, without a request to remove the lock", err)
		return nil
	case proceed := <-g.reached:
		resume := sync.OnceValue(func() error {
			close(proceed)
			return <-result
		})
		t.Cleanup(func() { _ = resume() })
		return resume
	}
}

// client puts the gate before those requests that removes picks.
func (g *gate) client(next http.RoundTripper, removes func(*http.Request) bool) *http.Client {
	return &http.Client{Transport: transport(func(req *http.Request) (*http.Response, error) {
		if removes(req) {
			g.pass()
		}
		return next.RoundTrip(req)
	})}
}

func method(name string) func(*http.Request) bool {
	return func(req *http.Request) bool { return req.Method == name }
}

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

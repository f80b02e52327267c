// Package objectlab checks a store on object storage over a network that loses
// requests and replies, and a server that throttles.
package objectlab

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tfsafe/tfsafe/store"
	"github.com/tfsafe/tfsafe/store/storetest"
)

// Secret is what a test puts in the store's credentials. No error may repeat it.
const Secret = "hunter2"

// A Service is an emulator, and the store that speaks to it.
type Service struct {
	// Transport reaches the emulator.
	Transport http.RoundTripper
	// Bucket exists, and is empty.
	Bucket string
	Open   func(client *http.Client, bucket, prefix string) (store.Store, error)
	// Throttle writes the service's request to slow down.
	Throttle func(http.ResponseWriter)
	// PageSize is the query parameter that limits a page of a listing.
	PageSize string
}

// Run runs the conformance suite, and the faults.
func Run(t *testing.T, service Service) {
	t.Run("conformance", func(t *testing.T) {
		storetest.Run(t, func(t *testing.T) store.Store { return newSite(t, service).direct })
	})
	for name, test := range map[string]func(site){
		"paging":                    site.paging,
		"throttling":                site.throttling,
		"endless throttling":        site.endlessThrottling,
		"lost reply":                site.lostReply,
		"lost request":              site.lostRequest,
		"lost request, equal rival": site.lostRequestAndRival,
		"lost reply, overwritten":   site.lostReplyThenOverwritten,
		"lost reply to a delete":    site.lostDeleteReply,
		"rival before a delete":     site.rivalBeforeDelete,
		"not the store":             site.notTheStore,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newSite(t, service))
		})
	}
}

// A site is one empty store.
type site struct {
	Service
	t      *testing.T
	prefix string
	direct store.Store
}

func newSite(t *testing.T, service Service) site {
	s := site{Service: service, t: t, prefix: "team a/" + rand.Text()}
	s.direct = s.through(service.Transport.RoundTrip)
	return s
}

// A Relay is an [http.RoundTripper] that stands between a store and its server.
type Relay func(*http.Request) (*http.Response, error)

// RoundTrip calls r.
func (r Relay) RoundTrip(req *http.Request) (*http.Response, error) { return r(req) }

// Answer returns what write writes as the response to req.
func Answer(req *http.Request, write func(http.ResponseWriter)) (*http.Response, error) {
	w := httptest.NewRecorder()
	write(w)
	resp := w.Result()
	resp.Request = req
	return resp, nil
}

func (s site) through(relay Relay) store.Store {
	opened, err := s.Open(&http.Client{Transport: relay}, s.Bucket, s.prefix)
	if err != nil {
		s.t.Fatal(err)
	}
	return opened
}

// losing returns a store whose first write does only what happens does, and gets no reply.
func (s site) losing(happens func(*http.Request)) store.Store {
	var done atomic.Bool
	return s.through(func(r *http.Request) (*http.Response, error) {
		if isRead(r) || done.Swap(true) {
			return s.Transport.RoundTrip(r)
		}
		happens(r)
		return nil, io.ErrUnexpectedEOF
	})
}

func isRead(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

func (s site) deliver(r *http.Request) {
	resp, err := s.Transport.RoundTrip(r)
	s.must(err)
	s.must(resp.Body.Close())
}

func (s site) deliverThenOverwrite(r *http.Request) {
	s.deliver(r)
	s.set("rival")
}

func (s site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// set writes "key" as a rival would.
func (s site) set(value string) store.Version {
	s.t.Helper()
	_, version, _ := s.direct.Get(s.t.Context(), "key") // Absent if it is missing
	version, err := s.direct.Put(s.t.Context(), "key", []byte(value), version)
	s.must(err)
	return version
}

func (s site) wantValue(want string) store.Version {
	s.t.Helper()
	got, version, err := s.direct.Get(s.t.Context(), "key")
	if err != nil || string(got) != want {
		s.t.Errorf("Get = %q, %v; want %q", got, err, want)
	}
	return version
}

func (s site) wantDoubt(err error) {
	s.t.Helper()
	if err == nil || errors.Is(err, store.ErrConflict) || !strings.Contains(err.Error(), "may or may not") {
		s.t.Errorf("got %v, want an error that leaves the outcome open", err)
	}
}

func (s site) paging() {
	var want []string
	for i := range 5 {
		want = append(want, fmt.Sprint("a/", i))
		_, err := s.direct.Put(s.t.Context(), want[i], nil, store.Absent)
		s.must(err)
	}
	var pages, failAt int
	paged := s.through(func(r *http.Request) (*http.Response, error) {
		pages++
		if pages == failAt {
			return Answer(r, func(w http.ResponseWriter) { w.WriteHeader(http.StatusForbidden) })
		}
		r.URL.RawQuery += "&" + s.PageSize + "=2"
		return s.Transport.RoundTrip(r)
	})
	if got, err := paged.List(s.t.Context(), "a"); err != nil || !slices.Equal(got, want) || pages != 3 {
		s.t.Errorf("List = %q, %v, in %d pages; want %q in 3", got, err, pages, want)
	}
	failAt = pages + 2
	if got, err := paged.List(s.t.Context(), "a"); err == nil || got != nil {
		s.t.Errorf("List without its second page = %q, %v", got, err)
	}
}

// A throttled try did nothing, so it casts no doubt on the conflict that follows.
func (s site) throttling() {
	s.set("rival")
	refusals := 3
	throttled := s.through(func(r *http.Request) (*http.Response, error) {
		refusals--
		if refusals >= 0 {
			return Answer(r, s.Throttle)
		}
		return s.Transport.RoundTrip(r)
	})
	if _, err := throttled.Put(s.t.Context(), "key", nil, store.Absent); !errors.Is(err, store.ErrConflict) {
		s.t.Errorf("creating twice: %v", err)
	}
}

func (s site) endlessThrottling() {
	ctx, cancel := context.WithCancel(s.t.Context())
	defer cancel()
	var tries int
	throttled := s.through(func(r *http.Request) (*http.Response, error) {
		tries++
		if tries == 2 {
			cancel()
		}
		return Answer(r, s.Throttle)
	})
	if _, err := throttled.Put(ctx, "key", nil, store.Absent); !errors.Is(err, context.Canceled) || errors.Is(err, store.ErrConflict) {
		s.t.Errorf("Put: %v", err)
	}
}

func (s site) lostReply() {
	version := store.Absent
	for _, value := range []string{"created", "updated"} {
		var err error
		version, err = s.losing(s.deliver).Put(s.t.Context(), "key", []byte(value), version)
		s.must(err)
		if stored := s.wantValue(value); stored != version {
			s.t.Errorf("Put returned version %s, but it is %s", version, stored)
		}
	}
}

// The layer above repeats a call through an outage, so the store must not.
func (s site) lostRequest() {
	nothing := func(*http.Request) {}
	version := s.set("value")
	_, err := s.losing(nothing).Put(s.t.Context(), "key", []byte("other"), version)
	s.wantDoubt(err)
	s.wantDoubt(s.losing(nothing).Delete(s.t.Context(), "key", version))
	s.wantValue("value")
}

func (s site) rivalBeforeDelete() {
	raced := s.through(func(r *http.Request) (*http.Response, error) {
		if r.Method == http.MethodDelete {
			s.set("rival")
		}
		return s.Transport.RoundTrip(r)
	})
	if err := raced.Delete(s.t.Context(), "key", s.set("value")); !errors.Is(err, store.ErrConflict) {
		s.t.Errorf("Delete: %v", err)
	}
	s.wantValue("rival")
}

func (s site) lostRequestAndRival() {
	_, err := s.losing(func(*http.Request) { s.set("value") }).Put(s.t.Context(), "key", []byte("value"), store.Absent)
	s.wantDoubt(err)
}

func (s site) lostReplyThenOverwritten() {
	_, err := s.losing(s.deliverThenOverwrite).Put(s.t.Context(), "key", []byte("ours"), store.Absent)
	s.wantDoubt(err)
	s.wantValue("rival")
}

func (s site) lostDeleteReply() {
	s.wantDoubt(s.losing(s.deliver).Delete(s.t.Context(), "key", s.set("value")))
	s.wantDoubt(s.losing(s.deliverThenOverwrite).Delete(s.t.Context(), "key", s.set("value")))
	s.wantValue("rival")
}

// None of these may pass for a store with no holds in it.
func (s site) notTheStore() {
	version := s.set("value")
	mistyped := s
	mistyped.Bucket = "mistyped"
	answering := func(status int) store.Store {
		return s.through(func(r *http.Request) (*http.Response, error) {
			return Answer(r, func(w http.ResponseWriter) {
				if r.URL.Path != "/sign-in" {
					w.Header().Set("Location", "/sign-in")
					w.WriteHeader(status)
				}
				fmt.Fprintf(w, "<html>%s</html>", Secret)
			})
		})
	}
	for name, other := range map[string]store.Store{
		"a mistyped bucket": mistyped.through(s.Transport.RoundTrip),
		"another server":    answering(http.StatusNotFound),
		"a sign-in page":    answering(http.StatusFound),
		"no network":        s.through(func(*http.Request) (*http.Response, error) { return nil, io.ErrUnexpectedEOF }),
	} {
		s.t.Run(name, func(t *testing.T) {
			t.Parallel()
			errs := map[string]error{"Delete": other.Delete(t.Context(), "key", version)}
			_, _, errs["Get"] = other.Get(t.Context(), "key")
			_, errs["Put"] = other.Put(t.Context(), "key", nil, store.Absent)
			_, errs["List"] = other.List(t.Context(), "key")
			for call, err := range errs {
				if err == nil || errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrConflict) ||
					!strings.HasPrefix(err.Error(), fmt.Sprint(other)) || strings.Contains(err.Error(), Secret) {
					t.Errorf("%s: %v; want an error that names the store and no secret", call, err)
				}
			}
		})
	}
}

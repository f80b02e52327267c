package githubactions_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/liveness/githubactions"
)

// A meter stands before the fake. It adds ETags, and counts requests as GitHub does.
type meter struct {
	fake          *url.URL
	date          time.Time
	down          bool
	sent, charged int
}

func (m *meter) RoundTrip(r *http.Request) (*http.Response, error) {
	if m.sent++; m.down {
		return nil, io.ErrUnexpectedEOF
	}
	r = r.Clone(r.Context())
	r.URL.Host, r.URL.Path = m.fake.Host, strings.TrimPrefix(r.URL.Path, "/api/v3")
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(r)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	etag := fmt.Sprintf(`W/"%x"`, sha256.Sum256(body))
	if r.Header.Get("If-None-Match") == etag {
		resp.StatusCode, resp.Header, body = http.StatusNotModified, http.Header{}, nil
	} else {
		m.charged++
	}
	resp.Header.Set("ETag", etag)
	resp.Header.Set("Date", m.date.Format(http.TimeFormat))
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, err
}

// metered returns a function that asks one probe, and checks its verdict and how many requests it has sent in all.
func metered(t *testing.T, m *meter) func(h liveness.Holder, verdict liveness.Verdict, sent int) {
	p, err := githubactions.NewWithHTTPClient(&http.Client{Transport: m}, "http://127.0.0.1/api/v3/", &githubactions.Options{Repositories: []string{"acme/infra"}})
	if err != nil {
		t.Fatal(err)
	}
	return func(h liveness.Holder, verdict liveness.Verdict, sent int) {
		t.Helper()
		if e, err := p.Probe(t.Context(), h); e.Verdict != verdict || m.sent != sent || (err != nil) != m.down {
			t.Errorf("got %s (%s), error %v, after %d requests; want %s after %d", e.Verdict, e.Summary, err, m.sent, verdict, sent)
		}
	}
}

func TestAJobThatWasFoundIsFollowed(t *testing.T) {
	m := &meter{fake: serve(t, running()), date: now}
	ask := metered(t, m)
	for i := range 20 {
		ask(bare(), liveness.Alive, 2+i)
	}
	if m.charged != 3 {
		t.Errorf("%d requests counted against the limit, want 3", m.charged)
	}
	m.fake = serve(t, running().ended("success", ago(1)))
	ask(bare(), liveness.Unknown, 25)
	ask(bare(), liveness.Unknown, 25)
}

func TestASearchThatFindsNothingIsNotSoonRepeated(t *testing.T) {
	empty, busy := serve(t), serve(t, running())
	synctest.Test(t, func(t *testing.T) {
		m := &meter{fake: empty, date: now, down: true}
		ask := metered(t, m)
		ask(bare(), liveness.Unknown, 3)
		ask(bare(), liveness.Unknown, 3)

		time.Sleep(time.Minute)
		m.down = false
		ask(bare(), liveness.Unknown, 6)
		time.Sleep(9 * time.Minute)
		m.fake = busy
		ask(bare(), liveness.Unknown, 6)

		next := bare()
		next.Lock.ID = "lock-2"
		ask(next, liveness.Alive, 8)
		time.Sleep(time.Minute)
		ask(bare(), liveness.Alive, 10)
	})
}

func TestAnUnchangedReplyKeepsItsPagesButNotItsDate(t *testing.T) {
	var jobs []job
	for range 100 {
		jobs = append(jobs, running().with(func(j *job) { j.Runner = "another" }))
	}
	m := &meter{fake: serve(t, append(jobs, running().ended("success", ago(4)))...), date: now}
	ask := metered(t, m)
	ask(recorded(nil), liveness.Unknown, 2)
	m.date = now.Add(time.Minute)
	ask(recorded(nil), liveness.Dead, 4)
	if m.charged != 2 {
		t.Errorf("%d requests counted against the limit, want 2", m.charged)
	}
}

func TestALockTakenAfterItsJobEndedIsNotDead(t *testing.T) {
	for _, later := range []time.Duration{time.Second, 10 * time.Minute} {
		h := recorded(nil)
		h.Lock.Created = ago(20).Add(later)
		expect(t, serve(t, running().ended("cancelled", ago(20))), nil, h, liveness.Unknown, "may have outlived the job")
	}
}

package chaos

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"time"
)

// An exchange is an HTTP request that the server carried out.
type exchange struct {
	*http.Request
	job  string
	body []byte
}

// slowReply is a little less than tfsafe waits for a store before it warns.
const slowReply = 3 * time.Second

var accessKey = regexp.MustCompile(`Credential=(\w+)/`)

// linkFor tells the store's requests from the backend's, since both may go to one server.
func (w *world) linkFor(r *http.Request) *link {
	if strings.HasPrefix(r.URL.Path, "/"+storeBucket) || strings.Contains(r.URL.Path+r.URL.Query().Get("prefix"), ".tfsafe/") {
		return w.store
	}
	return w.backend.link
}

// serveHTTP returns an address for server, behind the links. Requests go one at a time, so succeeded sees them in the server's order.
func (w *world) serveHTTP(server http.Handler, succeeded func(exchange)) string {
	var serving sync.Mutex
	front := httptest.NewServer(http.HandlerFunc(func(client http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // the client died while sending
		}
		l, e := w.linkFor(r), exchange{Request: r, body: body}
		l.underWay.Add(1)
		defer l.underWay.Add(-1)
		e.job, _, _ = r.BasicAuth()
		if match := accessKey.FindStringSubmatch(r.Header.Get("Authorization")); match != nil {
			e.job = match[1]
		}
		read := r.Method == http.MethodGet || r.Method == http.MethodHead || dynamoCall(r) == "GetItem"
		fate := l.fateOf(e.job, r.Method+" "+r.URL.Path+dynamoCall(r), !read)
		switch fate {
		case outage:
			client.WriteHeader(http.StatusServiceUnavailable)
			return
		case throttling:
			throttle(client, r)
			return
		case unanswered:
			l.staySilent(r.Context())
			panic(http.ErrAbortHandler)
		}
		defer time.AfterFunc(slowReply, func() { l.wasSlow.Store(true) }).Stop()
		serving.Lock()
		defer serving.Unlock()
		reply := httptest.NewRecorder()
		r.Body = io.NopCloser(bytes.NewReader(body))
		server.ServeHTTP(reply, r.WithContext(context.WithoutCancel(r.Context()))) // a request that arrived is carried out
		if reply.Code < http.StatusMultipleChoices && l == w.backend.link {
			succeeded(e)
		}
		if fate == lostReply {
			panic(http.ErrAbortHandler)
		}
		maps.Copy(client.Header(), reply.Header())
		client.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(client) // it may be gone
	}))
	w.t.Cleanup(front.Close)
	return front.URL
}

func throttle(w http.ResponseWriter, r *http.Request) {
	switch {
	case dynamoCall(r) != "":
		dynamoError(w, "ThrottlingException")
	case accessKey.MatchString(r.Header.Get("Authorization")):
		s3Error(w, http.StatusServiceUnavailable, "SlowDown")
	default:
		w.WriteHeader(http.StatusTooManyRequests)
	}
}

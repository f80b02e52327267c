package chaos

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A link is the network between the jobs and one server. Each job signs in under its own name.
type link struct {
	t *testing.T
	// resetAfter, if set, is when an unanswered request's connection breaks.
	resetAfter time.Duration
	note       func(format string, args ...any)

	mu       sync.Mutex
	troubles []*trouble
	writes   int
	// ambushes are called before the write with that number goes on.
	ambushes map[int]func(job string)
	// underWay counts the HTTP requests that may yet take effect, although their sender is dead.
	underWay atomic.Int64
	// disturbedWrite is true once a fault has hit more than a read.
	disturbedWrite atomic.Bool
	// wasSlow is true once the machine itself has held a reply up, which is a fault that no schedule asked for.
	wasSlow atomic.Bool
}

// A trouble is a fault that is in force on a link.
type trouble struct {
	fault
	until time.Time
	hits  atomic.Int64
}

func (l *link) afflict(f fault) *trouble {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.troubles = append(l.troubles, &trouble{fault: f, until: time.Now().Add(f.Lasts)})
	return l.troubles[len(l.troubles)-1]
}

// ambush returns the sender of a write, which is held up for long enough to strike first.
func (l *link) ambush(write int) <-chan string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ambushes == nil {
		l.ambushes = map[int]func(string){}
	}
	sender := make(chan string, 1)
	l.ambushes[write] = func(job string) {
		sender <- job
		time.Sleep(300 * time.Millisecond)
	}
	return sender
}

func (tr *trouble) takes(write bool) bool {
	switch tr.Kind {
	case outage:
		return time.Now().Before(tr.until)
	case throttling:
		return time.Now().Before(tr.until) && rand.IntN(2) == 0
	}
	return int(tr.hits.Load()) < tr.Requests && (write || !tr.OnlyWrites)
}

// fateOf returns the fault that hits a request, or "". Only the jobs meet faults.
func (l *link) fateOf(job, what string, write bool) faultKind {
	if !slices.Contains(jobNames(), job) {
		return ""
	}
	if write {
		l.mu.Lock()
		l.writes++
		spring := l.ambushes[l.writes]
		l.mu.Unlock()
		if spring != nil {
			spring(job)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, tr := range l.troubles {
		if tr.takes(write) {
			tr.hits.Add(1)
			l.disturbedWrite.CompareAndSwap(false, write)
			l.note("%s hits %s: %.100q", tr.fault, job, what)
			return tr.Kind
		}
	}
	return ""
}

func (l *link) staySilent(ctx context.Context) {
	var reset <-chan time.Time
	if l.resetAfter > 0 {
		reset = time.After(l.resetAfter)
	}
	select {
	case <-reset:
	case <-ctx.Done():
	case <-l.t.Context().Done():
	}
}

// An exchange is an HTTP request that the server carried out.
type exchange struct {
	*http.Request
	job       string
	body      []byte
	replyLost bool
}

func (e exchange) dynamoCall() string {
	_, call, _ := strings.Cut(e.Header.Get("X-Amz-Target"), ".")
	return call
}

// slowReply is a little less than tfsafe waits for a store before it warns.
const slowReply = 3 * time.Second

var accessKey = regexp.MustCompile(`Credential=(\w+)/`)

// serveHTTP returns an address for the server at target. Requests go one at a
// time, since moto checks a write's condition and makes the write in separate steps.
func (l *link) serveHTTP(target string, succeeded func(exchange)) string {
	server, err := url.Parse(target)
	must(l.t, err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: server.Scheme, Host: server.Host})
	var serving sync.Mutex
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // the client died while sending
		}
		l.underWay.Add(1)
		defer l.underWay.Add(-1)
		e := exchange{Request: r, body: body}
		e.job, _, _ = r.BasicAuth()
		if match := accessKey.FindStringSubmatch(r.Header.Get("Authorization")); match != nil {
			e.job = match[1]
		}
		read := r.Method == http.MethodGet || r.Method == http.MethodHead || e.dynamoCall() == "GetItem"
		switch l.fateOf(e.job, r.Method+" "+r.URL.Path+e.dynamoCall(), !read) {
		case outage:
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		case throttling:
			throttle(w, e)
			return
		case unanswered:
			l.staySilent(r.Context())
			panic(http.ErrAbortHandler)
		case lostReply:
			e.replyLost = true
		}
		defer time.AfterFunc(slowReply, func() { l.wasSlow.Store(true) }).Stop()
		serving.Lock()
		defer serving.Unlock()
		reply := httptest.NewRecorder()
		r.Body = io.NopCloser(bytes.NewReader(body))
		r.Header.Del("Expect")
		proxy.ServeHTTP(reply, r.WithContext(context.WithoutCancel(r.Context()))) // a request that arrived is carried out
		if reply.Code < http.StatusMultipleChoices {
			succeeded(e)
		}
		if e.replyLost {
			panic(http.ErrAbortHandler)
		}
		for name, values := range reply.Header() {
			w.Header()[name] = values
		}
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w) // the client may be gone
	}))
	l.t.Cleanup(front.Close)
	return front.URL
}

func throttle(w http.ResponseWriter, e exchange) {
	switch {
	case e.dynamoCall() != "":
		http.Error(w, `{"__type": "com.amazonaws.dynamodb.v20120810#ThrottlingException", "message": "Rate exceeded"}`, http.StatusBadRequest)
	case accessKey.MatchString(e.Header.Get("Authorization")):
		http.Error(w, `<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>`, http.StatusServiceUnavailable)
	default:
		w.WriteHeader(http.StatusTooManyRequests)
	}
}

// servePostgres returns an address for the server at target. sent sees all that reaches the server.
func (l *link) servePostgres(target string, sent func(job string, data []byte)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(l.t, err)
	context.AfterFunc(l.t.Context(), func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.relay(client, target, sent)
		}
	}()
	return listener.Addr().String()
}

// relay treats each burst from the client as a request. It cannot tell a read
// from a write, since a prepared statement goes by its name.
func (l *link) relay(client net.Conn, target string, sent func(job string, data []byte)) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	var dropReply atomic.Bool
	go func() {
		defer client.Close()
		for buffer := make([]byte, 1<<14); ; {
			n, err := server.Read(buffer)
			if err != nil || dropReply.Load() {
				return
			}
			_, _ = client.Write(buffer[:n]) // the other half notices
		}
	}()
	var job string
	for buffer := make([]byte, 1<<14); ; {
		n, err := client.Read(buffer)
		if err != nil {
			return
		}
		if job == "" { // the first message has the connection's settings
			words := strings.Split(string(buffer[:n]), "\x00")
			job = words[slices.Index(words, "user")+1]
		}
		switch l.fateOf(job, string(buffer[:n]), true) {
		case outage:
			return
		case throttling: // as a pooler does, when it has no connection to spare
			time.Sleep(time.Second)
		case unanswered:
			l.staySilent(l.t.Context())
			return
		case lostReply:
			dropReply.Store(true)
		}
		if _, err := server.Write(buffer[:n]); err != nil {
			return
		}
		sent(job, buffer[:n])
	}
}

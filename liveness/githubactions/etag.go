package githubactions

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"sync"
)

// maxRemembered bounds the bytes of replies that a probe keeps.
const maxRemembered = 16 << 20

// withETags returns a copy of client that makes repeated requests conditional.
// Every request still goes to GitHub, so no answer is ever stale.
func withETags(client *http.Client) *http.Client {
	conditional := *client
	conditional.Transport = &etagTransport{next: cmp.Or(client.Transport, http.DefaultTransport)}
	return &conditional
}

type etagTransport struct {
	next http.RoundTripper

	mu      sync.Mutex
	replies map[string]rememberedReply // by URL
	size    int
}

type rememberedReply struct {
	etag, link string
	body       []byte
}

func (t *etagTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	t.mu.Lock()
	reply, known := t.replies[req.URL.String()]
	t.mu.Unlock()
	if known {
		req = req.Clone(req.Context())
		req.Header.Set("If-None-Match", reply.etag)
	}
	resp, err := t.next.RoundTrip(req)
	switch {
	case err != nil:
		return nil, err
	case known && resp.StatusCode == http.StatusNotModified:
		// The other headers are the new reply's, since Date says how long ago a job ended.
		resp.StatusCode = http.StatusOK
		resp.ContentLength = int64(len(reply.body))
		resp.Header.Set("Link", cmp.Or(resp.Header.Get("Link"), reply.link))
	case resp.StatusCode == http.StatusOK && resp.Header.Get("ETag") != "":
		reply = rememberedReply{etag: resp.Header.Get("ETag"), link: resp.Header.Get("Link")}
		reply.body, err = io.ReadAll(resp.Body)
		if err != nil {
			_ = resp.Body.Close()
			return nil, err
		}
		t.remember(req.URL.String(), reply)
	default:
		return resp, nil
	}
	_ = resp.Body.Close()
	resp.Body = io.NopCloser(bytes.NewReader(reply.body))
	return resp, nil
}

func (t *etagTransport) remember(url string, reply rememberedReply) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.size += len(reply.body) - len(t.replies[url].body)
	if t.replies == nil || t.size > maxRemembered {
		t.replies = map[string]rememberedReply{}
		t.size = len(reply.body)
	}
	t.replies[url] = reply
}

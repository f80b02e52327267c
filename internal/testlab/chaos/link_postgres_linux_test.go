package chaos

import (
	"bytes"
	"context"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// servePostgres returns an address for the lab's server, behind l.
func (w *world) servePostgres(l *link) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(w.t, err)
	context.AfterFunc(w.t.Context(), func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go w.relay(client, l)
		}
	}()
	return listener.Addr().String()
}

// relay treats each burst from the client as a request. It cannot tell a read from a write, since a
// prepared statement goes by its name. A connection is the store's once it has named one of tfsafe's tables.
func (w *world) relay(client net.Conn, l *link) {
	defer client.Close()
	server, err := net.Dial("tcp", w.postgres.address.Host)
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
	var party string
	for buffer := make([]byte, 1<<14); ; {
		n, err := client.Read(buffer)
		if err != nil {
			return
		}
		if party == "" { // the first message has the connection's settings
			words := strings.Split(string(buffer[:n]), "\x00")
			party = words[slices.Index(words, "user")+1]
		}
		if bytes.Contains(buffer[:n], []byte("tfsafe_records")) {
			l = w.store
		}
		switch l.fateOf(party, string(buffer[:n]), true) {
		case outage:
			return
		case throttling: // as a pooler does, when it has no connection to spare
			time.Sleep(time.Second)
		case unanswered:
			l.staySilent(w.t.Context())
			return
		case lostReply:
			dropReply.Store(true)
		}
		if l == w.backend.link {
			w.backend.sawPostgres(party, buffer[:n])
		}
		if _, err := server.Write(buffer[:n]); err != nil {
			return
		}
	}
}

package chaos

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A link is the network to the backend or to the store. Each party signs in under its own name.
type link struct {
	t *testing.T
	// resetAfter, if set, is when an unanswered request's connection breaks.
	resetAfter time.Duration
	note       func(format string, args ...any)

	mu       sync.Mutex
	troubles []*trouble
	ambushes []*ambush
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

// calm ends every trouble and ambush.
func (l *link) calm() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.troubles, l.ambushes = nil, nil
}

// An ambush is a fault that waits for its write.
type ambush struct {
	fault
	writes int
	sender chan string
}

// ambush returns the sender of the fault's write, which is held up for long enough to strike first.
func (l *link) ambush(f fault) <-chan string {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ambushes = append(l.ambushes, &ambush{fault: f, sender: make(chan string, 1)})
	return l.ambushes[len(l.ambushes)-1].sender
}

// spring counts a write, and reports whether an ambush was waiting for it.
func (l *link) spring(party string) (sprung bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.ambushes {
		if a.aimsAt(party) {
			a.writes++
			if a.writes == a.AtWrite {
				a.sender <- party
				sprung = true
			}
		}
	}
	return sprung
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

// fateOf returns the fault that hits a request, or "".
func (l *link) fateOf(party, what string, write bool) faultKind {
	if write && l.spring(party) {
		time.Sleep(300 * time.Millisecond)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, tr := range l.troubles {
		if tr.aimsAt(party) && tr.takes(write) {
			tr.hits.Add(1)
			l.disturbedWrite.CompareAndSwap(false, write)
			l.note("%s hits %s: %.100q", tr.fault, party, what)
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

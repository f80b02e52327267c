package detach

import (
	"context"
	"os"
	"time"
)

// A watcher wakes a reader when a file changes. Without events, the reader has to poll.
type watcher struct{ events *os.File }

func (w watcher) maxInterval() time.Duration {
	if w.events == nil {
		return 20 * time.Millisecond
	}
	return time.Second
}

// await reports whether it was a change that ended the wait.
func (w watcher) await(ctx context.Context, timeout time.Duration) bool {
	if w.events == nil || w.events.SetReadDeadline(time.Now().Add(timeout)) != nil {
		time.Sleep(timeout)
		return false
	}
	defer context.AfterFunc(ctx, func() { _ = w.events.SetReadDeadline(time.Now()) })()
	var discarded [1024]byte
	_, err := w.events.Read(discarded[:])
	return err == nil
}

func (w watcher) close() {
	if w.events != nil {
		go w.events.Close() // which takes the kernel some milliseconds
	}
}

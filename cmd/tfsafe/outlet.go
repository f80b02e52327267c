package main

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

const (
	// forever is how long a command waits for whoever reads its output.
	forever = time.Duration(math.MaxInt64)
	// signalGrace is how long it waits after a signal.
	signalGrace = 2 * time.Second
)

var errStalled = errors.New("its reader stalled")

// An outlet is stdout or stderr. It remembers whether anything was lost, so that single writes need no check.
type outlet struct {
	w io.Writer
	// signalled is closed at the first signal.
	signalled <-chan struct{}
	live      *liveLine

	mu      sync.Mutex
	writing int
	err     error
}

// Write waits for the reader, until shortly after a signal. Once output has been lost, it fails at once.
func (o *outlet) Write(p []byte) (int, error) {
	o.mu.Lock()
	err := o.err
	o.mu.Unlock()
	if err != nil {
		return 0, err
	}
	text := bytes.Clone(p) // the write may outlast this call
	err = await(o.signalled, func() error {
		_, err := o.blocking().Write(text)
		return err
	})
	if err != nil {
		o.lose(err)
		return 0, err
	}
	return len(p), nil
}

// blocking returns a writer that no signal interrupts, for a run's progress. A stop can take
// minutes, and a reader that comes back meanwhile should miss nothing.
func (o *outlet) blocking() io.Writer { return blockingOutlet{o} }

type blockingOutlet struct{ *outlet }

func (o blockingOutlet) Write(p []byte) (int, error) {
	o.countWrites(1)
	defer o.countWrites(-1)
	n, err := o.live.write(o.w, p)
	o.lose(err)
	return n, err
}

func (o *outlet) countWrites(delta int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writing += delta
}

// lose records why output was lost, unless err is nil or a cause is known.
func (o *outlet) lose(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err == nil {
		o.err = err
	}
}

// lost returns why some output has not reached the reader, or nil. Call it once the work is over.
func (o *outlet) lost() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err == nil && o.writing > 0 {
		o.err = errStalled
	}
	return o.err
}

func (o *outlet) isTerminal() bool {
	file, ok := o.w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// await waits for work, which may block. After a signal, it waits only for [signalGrace].
func await(signalled <-chan struct{}, work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		return err
	case <-signalled:
	}
	select {
	case err := <-done:
		return err
	case <-time.After(signalGrace):
		return errStalled
	}
}

package spool

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
)

// A Feed delivers lines to a consumer that may be slow, stall, fail or panic,
// without the sender ever noticing.
type Feed struct {
	spool    *Spool
	progress chan struct{}

	mu              sync.Mutex
	pending, missed int
	cause           error
}

// NewFeed starts delivering to consume, one line at a time, newline included.
// A line that it fails on is not offered again, but the next one is.
func NewFeed(consume func(line []byte) error) *Feed {
	f := &Feed{spool: New(), progress: make(chan struct{}, 1)}
	go func() {
		lines := bufio.NewReaderSize(f.spool, 32<<10)
		for {
			line, err := lines.ReadBytes('\n')
			if err != nil {
				if !errors.Is(err, io.EOF) {
					f.settle(err)
				}
				return
			}
			f.settle(survive(consume, line))
		}
	}()
	return f
}

func survive(consume func([]byte) error, line []byte) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("it panicked: %v", p)
		}
	}()
	return consume(line)
}

// Send queues one line, which must end with its only newline.
func (f *Feed) Send(line []byte) {
	f.mu.Lock()
	f.pending++
	f.mu.Unlock()
	if !f.spool.Add(line) {
		f.settle(errors.New("it fell too far behind while the disk was full"))
	}
}

func (f *Feed) settle(err error) {
	f.mu.Lock()
	f.pending--
	if err != nil {
		f.missed++
		if f.cause == nil {
			f.cause = err
		}
	}
	f.mu.Unlock()
	select {
	case f.progress <- struct{}{}:
	default:
	}
}

// Flush waits until every line is delivered, or ctx ends.
func (f *Feed) Flush(ctx context.Context) {
	for {
		f.mu.Lock()
		done := f.pending == 0
		f.mu.Unlock()
		if done {
			return
		}
		select {
		case <-f.progress:
		case <-ctx.Done():
			return
		}
	}
}

// Close drops what is undelivered, and reports any lines that the consumer missed.
func (f *Feed) Close() error {
	f.spool.Close()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.pending > 0 {
		f.cause = errors.Join(f.cause, errors.New("it stalled, or was too slow"))
	}
	if f.cause == nil {
		return nil
	}
	return fmt.Errorf("missed %d lines: %w", f.missed+f.pending, f.cause)
}

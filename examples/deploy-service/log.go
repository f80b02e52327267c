package main

import (
	"context"
	"io"
	"os"
	"sync"
)

// A liveLog is a file that any number of clients can follow, each at its own pace.
type liveLog struct {
	file   *os.File
	closed chan struct{}

	mu sync.Mutex
	// grown is closed, and replaced, by each write.
	grown chan struct{}
}

func createLog(path string) (*liveLog, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	return &liveLog{file: file, closed: make(chan struct{}), grown: make(chan struct{})}, nil
}

func (l *liveLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n, err := l.file.Write(p)
	close(l.grown)
	l.grown = make(chan struct{})
	return n, err
}

func (l *liveLog) Close() error {
	close(l.closed)
	return l.file.Close()
}

// follow copies the log to w from its start, until it is closed or ctx ends.
func (l *liveLog) follow(ctx context.Context, w io.Writer, flush func() error) error {
	file, err := os.Open(l.file.Name())
	if err != nil {
		return err
	}
	defer file.Close()
	for {
		l.mu.Lock()
		grown := l.grown // before the copy, so that no write is missed
		l.mu.Unlock()
		if _, err := io.Copy(w, file); err != nil {
			return err
		}
		if err := flush(); err != nil {
			return err
		}
		select {
		case <-grown:
		case <-l.closed:
			_, err := io.Copy(w, file)
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

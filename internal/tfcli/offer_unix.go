//go:build unix

package tfcli

import (
	"os"
	"syscall"
	"time"
)

// offer makes path a pipe that gives data to its first reader.
func offer(path string, data []byte) (withdraw func(), err error) {
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return nil, &os.PathError{Op: "mkfifo", Path: path, Err: err}
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		// This waits for a reader. One that gets only part of the state refuses it.
		if pipe, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
			_, _ = pipe.Write(data)
			_ = pipe.Close()
		}
	}()
	return func() {
		// If no reader came, one that leaves at once ends the wait.
		for {
			if reader, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
				_ = reader.Close()
			} else {
				return
			}
			select {
			case <-done:
				return
			case <-time.After(10 * time.Millisecond):
			}
		}
	}, nil
}

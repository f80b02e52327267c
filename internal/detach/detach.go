// Package detach starts a process that outlives its parent, and gives the two a
// socket for their handshake. Its messages are on no command line, in no
// environment and on no disk, so they may hold secrets.
package detach

import (
	"encoding/json"
	"errors"
	"os"
)

// ErrUnsupported is what [Start] returns anywhere but on Linux.
var ErrUnsupported = errors.New("only Linux can supervise a run")

// A Line carries JSON between the two processes.
type Line struct {
	file    *os.File
	decoder *json.Decoder
}

func newLine(file *os.File) *Line { return &Line{file, json.NewDecoder(file)} }

// Send writes one message.
func Send[T any](l *Line, message T) error { return json.NewEncoder(l.file).Encode(message) }

// Receive reads one message.
func Receive[T any](l *Line) (message T, err error) {
	err = l.decoder.Decode(&message)
	return message, err
}

// Close closes the socket. It ends a Send or Receive that is under way, on either side.
func (l *Line) Close() { _ = l.file.Close() }

// A Process is one that [Start] started.
type Process struct {
	*os.Process
	// Exited is closed once it has ended, and State then says how.
	Exited <-chan struct{}
	State  *os.ProcessState
}

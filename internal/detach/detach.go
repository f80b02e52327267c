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
	in, out *os.File
	decoder *json.Decoder
}

func newLine(file *os.File) *Line { return &Line{file, file, json.NewDecoder(file)} }

// Pair returns both ends of a line, for a supervisor that is only a goroutine.
func Pair() (ours, theirs *Line, err error) {
	ourIn, theirOut, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	theirIn, ourOut, err := os.Pipe()
	if err != nil {
		return nil, nil, errors.Join(err, ourIn.Close(), theirOut.Close())
	}
	return &Line{ourIn, ourOut, json.NewDecoder(ourIn)}, &Line{theirIn, theirOut, json.NewDecoder(theirIn)}, nil
}

// Send writes one message.
func Send[T any](l *Line, message T) error { return json.NewEncoder(l.out).Encode(message) }

// Receive reads one message.
func Receive[T any](l *Line) (message T, err error) {
	err = l.decoder.Decode(&message)
	return message, err
}

// Close closes the socket. It ends a Send or Receive that is under way, on either side.
func (l *Line) Close() {
	_ = l.out.Close()
	_ = l.in.Close() // it may be the same file
}

// A Process is one that [Start] started.
type Process struct {
	*os.Process
	// Exited is closed once it has ended, and State then says how.
	Exited <-chan struct{}
	State  *os.ProcessState
}

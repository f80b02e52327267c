// Package script runs the small programs that users plug into tfsafe.
package script

import (
	"bytes"
	"context"
	"errors"
	"os/exec"
	"time"
)

const maxOutput = 64 << 10

// Run runs a program without a shell and returns its stdout, of at most 64 KiB.
// Its stderr is discarded, since it may hold secrets. When the context ends, the
// program is killed, and on Unix so are its children.
func Run(ctx context.Context, stdin []byte, program string, args ...string) ([]byte, error) {
	var stdout limitedBuffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin = bytes.NewReader(stdin)
	cmd.Stdout = &stdout
	cmd.WaitDelay = time.Second // its children may keep the pipe open
	cancelAsGroup(cmd)
	err := cmd.Run()
	if stdout.overflowed {
		return nil, errTooLong
	}
	return stdout.data, err
}

var errTooLong = errors.New("it printed more than 64 KiB")

type limitedBuffer struct {
	data       []byte
	overflowed bool
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	b.overflowed = len(b.data)+len(p) > maxOutput
	if b.overflowed {
		return 0, errTooLong
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

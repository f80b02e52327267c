//go:build unix

package script_test

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/script"
	"github.com/tfsafe/tfsafe/internal/testlab"
)

func TestInputAndArgumentsStayText(t *testing.T) {
	out, err := script.Run(t.Context(), []byte("$(input)\n"), "sh", "-c", `cat; printf %s "$1"`, "sh", "a b; $HOME")
	if err != nil || string(out) != "$(input)\na b; $HOME" {
		t.Errorf("Run = %q, %v", out, err)
	}
}

func TestUnreadInputIsNoError(t *testing.T) {
	if _, err := script.Run(t.Context(), make([]byte, 1<<20), "true"); err != nil {
		t.Error(err)
	}
}

func TestFailureGivesTheExitCodeAndNoStderr(t *testing.T) {
	out, err := script.Run(t.Context(), nil, "sh", "-c", "echo hunter2 >&2; exit 3")
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok || exit.ExitCode() != 3 || strings.Contains(string(out)+err.Error()+string(exit.Stderr), "hunter2") {
		t.Errorf("Run = %q, %v", out, err)
	}
}

func TestOutputLimit(t *testing.T) {
	if out, err := script.Run(t.Context(), make([]byte, 64<<10), "cat"); err != nil || len(out) != 64<<10 {
		t.Errorf("at the limit: %d bytes, %v", len(out), err)
	}
	for _, program := range []string{"cat", "yes"} {
		if out, err := script.Run(t.Context(), make([]byte, 64<<10+1), program); err == nil || out != nil || !strings.Contains(err.Error(), "64 KiB") {
			t.Errorf("%s past the limit: %d bytes, %v", program, len(out), err)
		}
	}
}

func TestCancellingKillsChildrenToo(t *testing.T) {
	// The child holds a pipe open for as long as it lives.
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error)
	go func() {
		_, err := script.Run(ctx, nil, "sh", "-c", `sleep 300 >"$1" & wait`, "sh", fifo)
		result <- err
	}()
	pipe, err := os.Open(fifo)
	if err != nil {
		t.Fatal(err)
	}
	defer pipe.Close()

	cancel()
	if err := <-result; err == nil {
		t.Error("a killed script succeeded")
	}
	_ = pipe.SetReadDeadline(time.Now().Add(testlab.Patience)) // not on macOS
	if _, err := io.ReadAll(pipe); err != nil {
		t.Errorf("the child lives on: %v", err)
	}
}

package main

import (
	"bufio"
	"context"
	"errors"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/safeapply"
)

func (a *app) atTerminal() bool {
	stdin, isFile := a.stdin.(*os.File)
	return isFile && term.IsTerminal(int(stdin.Fd()))
}

func (a *app) ask(ctx context.Context, plan *safeapply.Plan) error {
	line(a.stderr, "\nApply this plan (%s) to %s? Only \"yes\" will do.", plan.Summary, plan.State)
	answer, err := interruptibly(ctx, func() (string, error) { return bufio.NewReader(a.stdin).ReadString('\n') })
	if err != nil || strings.TrimSpace(answer) != "yes" {
		return errors.New(`the answer was not "yes"`)
	}
	plan.SetApprover(proc.Who())
	return nil
}

// interruptibly gives up on read when ctx ends. Signals only cancel, and a read
// from a terminal or a pipe does not notice that.
func interruptibly[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return *new(T), ctx.Err()
	case err := <-done:
		return value, err
	}
}

package dropin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/term"

	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/safeapply"
)

// answer reads the reply to a prompt as Terraform does: from stdin, even if that is no terminal.
func (s *command) answer(ctx context.Context, secret bool) (string, error) {
	s.view.flush(ctx)
	read := func() ([]byte, error) { return readLine(s.stdin) }
	if fd := int(s.stdin.Fd()); secret && term.IsTerminal(fd) {
		echoing, err := term.GetState(fd)
		if err != nil {
			return "", err
		}
		defer term.Restore(fd, echoing) //nolint:errcheck // it is for a read that was interrupted
		read = func() ([]byte, error) { return term.ReadPassword(fd) }
	}
	var line []byte
	done := make(chan error, 1)
	go func() {
		var err error
		line, err = read()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err := <-done:
		if err == nil {
			s.view.text.Answered()
		}
		return strings.TrimRightFunc(string(line), unicode.IsSpace), err
	}
}

// readLine reads no further than the line, since the next may answer another question.
func readLine(r io.Reader) (line []byte, _ error) {
	for next := make([]byte, 1); ; line = append(line, next[0]) {
		_, err := io.ReadFull(r, next)
		if errors.Is(err, io.EOF) && line != nil || err == nil && next[0] == '\n' {
			return line, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

// approve asks whether to apply the plan that was just shown.
func (s *command) approve(ctx context.Context, plan *safeapply.Plan) error {
	s.view.text.AskApproval()
	reply, err := s.answer(ctx, false)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		s.view.fail("error asking for approval: "+err.Error(), "")
	case reply != "yes":
		s.view.text.Cancelled()
	default:
		plan.SetApprover(proc.Who())
		return nil
	}
	return errReported
}

// completeVariables refuses a -var that nothing declares, and asks for the variables that have no value.
func (s *command) completeVariables(ctx context.Context) error {
	module, err := tfconfig.Read(s.line.dir)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(s.options.Vars)) {
		if _, declared := module.Variables[name]; !declared {
			s.view.fail("Value for undeclared variable", fmt.Sprintf("A variable named %q was assigned on the command line, but the root module "+
				`does not declare a variable of that name. To use this value, add a "variable" block to the configuration.`, name))
			return errReported
		}
	}
	mayAsk := flag{value: os.Getenv("TF_INPUT")}.isOn() && s.line.switched("input", true) && !s.view.json
	if !mayAsk {
		return nil
	}
	values := map[string]string{}
	maps.Copy(values, s.options.Vars)
	for _, name := range s.terraform.MissingVariables(module) {
		s.view.text.AskVariable(name, module.Variables[name].Description)
		// Terraform reports one that stays missing.
		if value, err := s.answer(ctx, module.Variables[name].Secret); err == nil {
			values[name] = value
		}
	}
	s.options.Vars = values
	return ctx.Err()
}

package dropin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/auto"
	"github.com/tfsafe/tfsafe/internal/bridge"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/safeapply"
)

// A command is one that goes through tfsafe.
type command struct {
	line   *commandLine
	binary string
	stdin  io.Reader
	view   *view
	// exitCode is for a command that returns no error.
	exitCode int

	// These are set by open.
	wiring    *auto.Wiring
	options   safeapply.Options
	terraform *tfcli.CLI
}

// A command that passes through ignores these settings, so `output` would read another
// state than `apply` wrote. ownSpellings gives Terraform's own way to say each.
var ownSpellings = map[string]string{
	"TFSAFE_DIR": "-chdir", "TFSAFE_WORKSPACE": "TF_WORKSPACE", "TFSAFE_VAR": "-var", "TFSAFE_VAR_FILE": "-var-file",
	"TFSAFE_BACKEND": "`init -backend-config`", "TFSAFE_BACKEND_CONFIG": "`init -backend-config`",
}

// open checks the line, and sets up the options from its common flags, the TFSAFE_ variables and .tfsafe.hcl.
func (s *command) open(ctx context.Context) error {
	if err := s.line.check(); err != nil {
		return err
	}
	for name, spelling := range ownSpellings {
		if strings.TrimSpace(os.Getenv(name)) != "" {
			return fmt.Errorf("%s is set, which Terraform's other commands would ignore; unset it, and use %s", name, spelling)
		}
	}
	given := safeapply.Options{Binary: s.binary, Env: s.environment(), OnEvent: s.view.event}
	if err := s.readCommonFlags(&given); err != nil {
		return err
	}
	config, err := auto.Load(s.line.dir, &auto.Config{Options: given})
	if err != nil {
		return err
	}
	s.wiring, err = config.Connect(ctx)
	if err != nil {
		return err
	}
	s.options = s.wiring.Options
	s.terraform, err = tfcli.New(tfcli.Config{
		Dir: s.line.dir, Binary: s.binary, Env: given.Env, KillAfter: s.options.KillAfter,
		Variables: tfcli.Variables{Files: given.VarFiles, Values: given.Vars},
	})
	return err
}

// environment clears the TF_CLI_ARGS variables. This command's flags have already been
// read from them, and a bare apply would not see those that are meant for plan.
func (s *command) environment() map[string]string {
	env := map[string]string{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		switch {
		case name == "TF_CLI_ARGS" || strings.HasPrefix(name, "TF_CLI_ARGS_") && name != "TF_CLI_ARGS_init" || name == s.line.variables()[0]:
			env[name] = ""
		case (name == "TF_CLI_CONFIG_FILE" || name == "TF_LOG_PATH") && value != "":
			env[name], _ = filepath.Abs(value) // Terraform opens these before it heeds -chdir
		}
	}
	return env
}

func (s *command) readCommonFlags(options *safeapply.Options) error {
	var variables tfcli.Variables
	for _, f := range s.line.flags {
		switch f.name {
		case "var":
			if !variables.Give(f.value) {
				return errors.New("-var takes NAME=VALUE")
			}
		case "var-file":
			variables.GiveFile(s.line.dir, f.value)
		case "lock-timeout":
			// Zero, which terraform-exec always sends, leaves it to the settings or to measurement.
			var err error
			if options.LockTimeout, err = time.ParseDuration(f.value); err != nil || options.LockTimeout < 0 {
				return errors.New("-lock-timeout takes a duration, such as 90s or 45m")
			}
		}
	}
	options.Vars, options.VarFiles = variables.Values, variables.Files
	return nil
}

// runner returns a runner whose plans and applies the view hears.
func (s *command) runner() (*safeapply.Runner, error) {
	runner, err := safeapply.New(s.line.dir, &s.options)
	if err == nil {
		bridge.To(runner).Overhear = s.view.hear
	}
	return runner, err
}

func (s *command) close(ctx context.Context) {
	s.view.close(ctx)
	if s.wiring != nil {
		s.wiring.Close()
	}
}

// errReported is a failure that has said all there is to say.
var errReported = errors.New("already reported")

// report adds our error to whatever Terraform has said.
func (s *command) report(err error) {
	s.view.releaseErrors()
	failure, isTerraforms := errors.AsType[*safeapply.TerraformError](err)
	switch {
	case errors.Is(err, errReported):
	case isTerraforms && len(failure.Diagnostics) > 0 && !errors.Is(err, safeapply.ErrUnlockFailed):
	case errors.Is(err, safeapply.ErrLocked):
		s.view.fail("Error acquiring the state lock", err) // callers retry on these words
	case safeapply.CategoryOf(err) == safeapply.CategoryInterrupted:
		s.view.fail("Interrupted", errors.New("it stopped cleanly"))
	default:
		s.view.fail("tfsafe stopped this "+cmp.Or(s.line.command, "command"), err)
	}
}

// confirm asks as Terraform does: on stdout, and of stdin even if that is no terminal.
func (s *command) confirm(ctx context.Context, question string) bool {
	s.view.prompt(ctx, question+"\n\n  Enter a value: ")
	answer := make(chan string, 1)
	go func() { answer <- readLine(s.stdin) }()
	defer s.view.say("")
	select {
	case <-ctx.Done():
		return false
	case text := <-answer:
		return strings.TrimSpace(text) == "yes"
	}
}

// readLine reads no further than the line, since the next may answer another question.
func readLine(r io.Reader) string {
	var line []byte
	for next := make([]byte, 1); len(line) < 1024; line = append(line, next[0]) {
		if _, err := io.ReadFull(r, next); err != nil || next[0] == '\n' {
			break
		}
	}
	return string(line)
}

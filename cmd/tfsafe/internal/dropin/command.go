package dropin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/auto"
	"github.com/tfsafe/tfsafe/internal/bridge"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

// A command is one that goes through tfsafe.
type command struct {
	line   *commandLine
	binary string
	stdin  *os.File
	view   *view
	// exitCode is for a command that returns no error.
	exitCode int

	// These are set by open.
	wiring    *auto.Wiring
	options   safeapply.Options
	terraform *tfcli.CLI

	// cleanUps run last first.
	cleanUps []func()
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
	given := safeapply.Options{Binary: s.binary, Workspace: s.options.Workspace, Env: s.environment(), OnEvent: s.view.event}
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

// runner returns a runner for dir, whose plans and applies the view hears.
func (s *command) runner(dir string, options safeapply.Options) (*safeapply.Runner, error) {
	runner, err := safeapply.New(dir, &options)
	if err != nil {
		return nil, err
	}
	dropIn := &bridge.DropIn{Message: s.view.hear}
	if !s.view.json {
		dropIn.Diff = s.view.text.Diff
		dropIn.Style = tfcli.DiffStyle{Color: !s.line.switched("no-color", false), Sensitive: s.line.switched("show-sensitive", false)}
	}
	bridge.To(runner).DropIn = dropIn
	return runner, nil
}

func (s *command) close(ctx context.Context) {
	for _, cleanUp := range slices.Backward(s.cleanUps) {
		cleanUp()
	}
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
	switch {
	case errors.Is(err, errReported), s.view.sawError && isTerraforms(err):
	case errors.Is(err, safeapply.ErrLocked):
		s.view.refuse("Error acquiring the state lock", err) // callers retry on these words
	case errors.Is(err, statelock.ErrNotInitialized):
		s.view.refuse(`Backend initialization required, please run "terraform init"`, err) // and Terragrunt on these
	case errors.Is(err, statelock.ErrNoConfiguration):
		s.view.refuse("No configuration files", err)
	case safeapply.CategoryOf(err) == safeapply.CategoryInterrupted:
		s.view.refuse("Interrupted", errors.New("it stopped cleanly"))
	default:
		s.view.refuse("tfsafe stopped this "+cmp.Or(s.line.command, "command"), err)
	}
}

// isTerraforms reports whether err only puts Terraform's own error in other words.
func isTerraforms(err error) bool {
	_, failed := errors.AsType[*safeapply.TerraformError](err)
	refusal, _ := errors.AsType[safeapply.Refusal](err)
	return failed && !errors.Is(err, safeapply.ErrUnlockFailed) ||
		slices.Contains([]safeapply.Refusal{safeapply.ErrPlanStale, safeapply.ErrOtherLineage, safeapply.ErrOtherVariables}, refusal)
}

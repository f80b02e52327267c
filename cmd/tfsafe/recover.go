package main

import (
	"context"
	"os/exec"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tfsafe/tfsafe/internal/settings"
	"github.com/tfsafe/tfsafe/recovery"
)

func newRecoverCommand(a *app) *cobra.Command {
	group := newGroup("recover", "Reconcile state with what exists, after a crash or a lost lock",
		newAutoCommand(a), newPreserveCommand(a), newReportCommand(a), newMergeCommand(a), newPushCommand(a),
		newForgetCommand(a), newAdoptCommand(a), newDismissCommand(a), newVerifyCommand(a))
	for _, step := range group.Commands() {
		run := step.RunE
		step.RunE = func(cmd *cobra.Command, args []string) error { return withRecoveryCommand(run(cmd, args)) }
	}
	return group
}

// A recoveryStep is what the recover commands share. All take the same flags,
// so that one can be run after another by changing a word.
type recoveryStep struct {
	*app
	opts            recovery.Options
	verifier, since string
}

func newRecoveryStep(a *app, cmd *cobra.Command) *recoveryStep {
	s := &recoveryStep{app: a}
	flags := cmd.Flags()
	// The other lock flags are about applies, so recovery leaves them out.
	lock := pflag.NewFlagSet("lock", pflag.ContinueOnError)
	addSettings(lock, settings.Lock)
	addSettings(flags, settings.Terraform, settings.Planning, settings.Probe)
	flags.AddFlag(lock.Lookup("lock-timeout"))
	flags.StringArrayVar(&s.opts.Logs, "log", nil, "the saved log of an apply that tfsafe did not run, plain or -json, as a `file` (repeatable)")
	flags.BoolVar(&s.opts.AskProviders, "ask-providers", false, "have each object's provider say whether it exists, on a scratch copy of the state")
	flags.StringVar(&s.verifier, "verifier", "", "ask `PROGRAM` whether each object exists: JSON in, JSON out")
	flags.StringVar(&s.since, "since", "", "look back to this `time`, such as 2030-01-31T09:00:00Z, or this far, such as 3h "+
		"(default: the held apply's start, and 7 days for lost versions)")
	flags.StringVar(&s.opts.EvidenceDir, "evidence-dir", "",
		"keep the evidence, which holds secrets, in this `directory` (default: secrets/evidence in the local store)")
	flags.StringVar(&s.opts.By, "by", "", "your `name`, for the audit trail (default: user@host)")
	flags.BoolVar(&s.opts.DryRun, "dry-run", false, "say what would be done, and change nothing")
	return s
}

func (s *recoveryStep) open(ctx context.Context) (r *recovery.Reconciler, err error) {
	s.opts.Since, err = parseSince(s.since)
	if err != nil {
		return nil, err
	}
	if s.verifier != "" {
		if _, err := exec.LookPath(s.verifier); err != nil {
			return nil, usagef("--verifier takes one program that can be run, without arguments")
		}
		s.opts.Verifier = recovery.CommandVerifier(s.verifier)
	}
	runner, err := s.options(ctx)
	if err != nil {
		return nil, err
	}
	s.opts.Runner = *runner
	s.opts.Trail = s.wiring.Trail
	return recovery.New(s.dir, &s.opts)
}

func parseSince(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if ago, err := time.ParseDuration(text); err == nil && ago > 0 {
		return time.Now().Add(-ago).UTC(), nil
	}
	if at, err := time.Parse(time.RFC3339, text); err == nil && at.Before(time.Now()) {
		return at, nil
	}
	return time.Time{}, usagef("--since must be a past time with its zone, such as 2030-01-31T09:00:00Z, or a duration such as 3h")
}

// next returns another step's command line, with the same evidence and variables.
func (s *recoveryStep) next(words string) string {
	text := s.command("recover "+words) + s.repeat(func(flag string) bool {
		return slices.Contains([]string{"log", "ask-providers", "verifier", "since", "evidence-dir", "by", "var-file"}, flag)
	})
	if slices.ContainsFunc(s.typed, func(flag *pflag.Flag) bool { return flag.Name == "var" }) {
		text += "  # and your --var flags" // whose values may be secrets
	}
	return text
}

// verb words a result for a real run or a dry one.
func (s *recoveryStep) verb(did, would string) string {
	if s.opts.DryRun {
		return would
	}
	return did
}

// requireName refuses a decision that would be audited under user@host.
func (s *recoveryStep) requireName(deciding bool, decision string) error {
	if !deciding {
		return nil
	}
	return require(map[string]string{"--by, for " + decision: s.opts.By})
}

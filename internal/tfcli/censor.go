package tfcli

import (
	"context"
	"encoding/json"
	"os"
	"reflect"
	"time"

	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

const (
	// learnTimeout bounds the commands that look for secrets once Terraform has ended, and learnGrace does after a cancellation.
	learnTimeout = time.Minute
	learnGrace   = 5 * time.Second
)

// A censor learns the secrets that a plan's or an apply's messages may hold, before those are passed on.
//
// Some secrets cost a command to learn, and those that an apply makes are in no state until it ends. So
// the two kinds of message that can quote any value wait until then: a resource's error, and new
// outputs. Terraform prints both last. A run with neither starts no further command.
type censor struct {
	cli      *CLI
	planFile string
	applying bool

	// readPlan is true once the plan's prior state was looked for, and knowsState if it was found.
	readPlan, knowsState bool
	// withheld are the lines that wait, and failed is true if one is an error.
	withheld [][]byte
	failed   bool
}

// LearnForApply learns what could show in the IDs and addresses that an apply prints as it goes. [CLI.Apply]
// does so itself, but it may take a command, which is better run before anyone waits for the apply.
func (c *CLI) LearnForApply(ctx context.Context, planFile string) {
	plan, err := os.ReadFile(planFile)
	if err != nil || c.learntPlan.Load() == Digest(plan) {
		return
	}
	c.LearnState(PriorState(plan))
	if mayDeclareSecrets(plan) {
		_ = c.LearnPlan(ctx, planFile) // the apply says what is wrong with a plan that cannot be shown
	}
}

// learnsAt reports whether it learnt more on seeing m, which must then be masked again.
// Terraform saves a plan, even one that failed, before it describes it.
func (s *censor) learnsAt(m *tfmsg.Message) bool {
	switch m.Type {
	case tfmsg.TypeDrift, tfmsg.TypePlannedChange, tfmsg.TypePlannedAction, tfmsg.TypeChangeSummary, tfmsg.TypeDiagnostic:
		if !s.readPlan {
			s.knowsState = s.cli.learnPriorState(s.planFile)
			s.readPlan = s.knowsState || m.Type != tfmsg.TypeDiagnostic // a warning may come first
			return s.knowsState
		}
	}
	return false
}

// withholds keeps the line if m must wait.
func (s *censor) withholds(m *tfmsg.Message, line []byte) bool {
	d := m.Diagnostic
	switch {
	case d != nil && d.IsError && (s.failed || d.Address != "" && !s.knowsState): // errors keep their order
		s.failed = true
	case !s.applying || !s.hasNewOutputs(m):
		return false
	}
	s.withheld = append(s.withheld, append([]byte(nil), line...))
	return true
}

func (s *censor) hasNewOutputs(m *tfmsg.Message) bool {
	if len(m.Outputs) == 0 {
		return false
	}
	plan, _ := os.ReadFile(s.planFile) // without it, all are new
	before := readState(PriorState(plan)).Outputs
	for name, encoded := range m.Outputs {
		var value any
		_ = json.Unmarshal(encoded, &value) // it came from JSON
		if len(markedTexts(value, true)) > 0 && !reflect.DeepEqual(value, before[name].Value) {
			return true
		}
	}
	return false
}

// release learns what it can, and returns the lines that waited. An error must be
// reported even if the backend is down, so a failure to learn is no reason to keep them.
func (s *censor) release(ctx context.Context) [][]byte {
	ctx, cancel := background.WithGrace(ctx, learnGrace)
	defer cancel()
	ctx, cancel = context.WithTimeout(ctx, learnTimeout)
	defer cancel()
	tf := s.cli.Impatient()
	_, _ = tf.StatePull(ctx)
	if s.applying && s.failed {
		_ = tf.LearnPlan(ctx, s.planFile) // what could not be created is in no state
	}
	return s.withheld
}

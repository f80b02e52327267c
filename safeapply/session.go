package safeapply

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/terraform"
	"github.com/tfsafe/tfsafe/locktimeout"
	"github.com/tfsafe/tfsafe/statelock"
)

// A session is one call on a [Runner]. It stays with the state that it first
// identified, and gives back all that it took when it closes.
type session struct {
	*Runner
	*reporter
	// applying is true if the call means to apply, and so minds holds.
	applying bool
	change   string
	cleanUps []func()
	// storeDeadline is set while writes are failing.
	storeDeadline time.Time

	// Set by identify.
	tf      *terraform.CLI
	backend *statelock.Backend
	state   statelock.State
	ledger  *ledger.Ledger
	// Set by openInspector: one or the other.
	inspector   statelock.Inspector
	noInspector error
	// Set by prepare.
	version  terraform.Version
	target   changelock.Target
	usual    locktimeout.Recommendation
	patience patience
}

func (r *Runner) newSession() *session {
	return &session{Runner: r, reporter: r.newReporter(), change: r.opts.Change}
}

func (s *session) onClose(f func()) { s.cleanUps = append(s.cleanUps, f) }

func (s *session) close() { s.closeWith(nil) }

// closeWith gives up the turn first, so that nobody waits for our output.
func (s *session) closeWith(result *Result) {
	for _, cleanUp := range slices.Backward(s.cleanUps) {
		cleanUp()
	}
	if err := s.drain(); result != nil {
		result.OutputErr = err
	}
}

func (s *session) identify() (err error) {
	if s.backend, err = s.terraform.Backend(); err != nil {
		return err
	}
	s.state = s.backend.State()
	s.tf = s.terraform.InWorkspace(s.backend.Workspace())
	s.ledger = ledger.New(s.opts.Store, s.state)
	return nil
}

func (s *session) openInspector(ctx context.Context) {
	err := statelock.ErrNoInspector
	var inspector statelock.Inspector
	if s.opts.Inspector != nil {
		inspector, err = s.opts.Inspector(ctx, s.backend)
	}
	if errors.Is(err, statelock.ErrNoInspector) {
		// The caller's reason is the better one, if it has one.
		if builtIn, builtInErr := statelock.Open(ctx, s.backend); builtInErr == nil || s.opts.Inspector == nil {
			inspector, err = builtIn, builtInErr
		}
	}
	if err != nil {
		s.noInspector = err
		return
	}
	s.inspector = inspector
	if closer, ok := inspector.(io.Closer); ok {
		s.onClose(func() { _ = closer.Close() })
	}
}

// prepare does all that comes before running these Terraform commands.
func (s *session) prepare(ctx context.Context, commands ...string) (err error) {
	if err := s.announceFlags(commands); err != nil {
		return err
	}
	if s.version, err = s.terraform.Version(ctx); err != nil {
		return err
	}
	if err := s.init(ctx, nil); err != nil {
		return err
	}
	if err := s.identify(); err != nil {
		return err
	}
	if err := s.backend.CheckLocking(); err != nil {
		return err
	}
	if s.usual, err = s.history.Recommend(ctx, s.state); err != nil {
		return err
	}
	s.target = changelock.TargetOf(s.backend)
	s.patience = newPatience(&s.opts, s.usual)

	s.notice("Using %s on %s.", s.version, s.state)
	if s.opts.LockTimeout == 0 {
		s.notice("%s", s.usual.Reason)
	}
	if s.defaultStore && s.tf.Getenv("CI") != "" {
		s.warn("The default store will not outlive this CI runner, so other jobs see none of its history, queue or holds. Use a shared store.")
	}
	if s.openInspector(ctx); s.inspector == nil {
		s.notice("Carrying on without reading the lock (%v). Terraform will do any waiting.", s.noInspector)
	}
	return nil
}

// announceFlags names inherited flags without their values, which may be secret.
func (s *session) announceFlags(commands []string) error {
	var names []string
	for _, command := range commands {
		flags, err := s.terraform.CheckedFlags(command)
		if err != nil {
			return err
		}
		for _, flag := range flags {
			name := "-" + plain.Line(flag.Name) + " from " + flag.Variable
			if flag.Name == "lock-timeout" {
				name += " (overridden by tfsafe's own)"
			}
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	if len(names) > 0 {
		s.notice("Terraform inherits %s.", strings.Join(names, ", "))
	}
	return nil
}

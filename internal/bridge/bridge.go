// Package bridge is what recovery and the drop-in can do with a safeapply.Runner beyond its
// exported API. They share its sessions and its way of writing state, and export none of it.
package bridge

import (
	"context"
	"time"

	"github.com/tfsafe/tfsafe/internal/attempt"
	"github.com/tfsafe/tfsafe/internal/redact"
	"github.com/tfsafe/tfsafe/internal/render"
	"github.com/tfsafe/tfsafe/internal/session"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/store"
)

// A Runner is the inside of a safeapply.Runner. Change it only before that runner's first call.
type Runner struct {
	// Open initialises the directory if need be, and opens its state.
	Open func(context.Context) (Call, error)

	// Layout, if set, has the runner's Output show plans and applies as Terraform would.
	Layout *render.Options
	// DropIn is set if the runner stands in for Terraform.
	DropIn *DropIn
	// Secrets returns all the secrets that the runner has come to know.
	Secrets func() *redact.Redactor
	// Unlisted takes each run off the list when it ends, as a dry run needs.
	Unlisted bool
	// StoreTimeout is how long an outage of the store is ridden out.
	StoreTimeout time.Duration
}

// A DropIn prints Terraform's output itself. Its runner never runs init, and does not say how it is set up.
type DropIn struct {
	// Message gets every message of every plan and apply, one at a time.
	// Terraform's output waits for it, and it must not change the message.
	Message func(*tfmsg.Message)
	// Diff, if set, gets the text of each plan that Terraform saved, even an empty or a failed one.
	Diff  func(string)
	Style tfcli.DiffStyle
}

// A Call is an open state. Close it after use.
type Call interface {
	Session() *session.Session
	// Edit waits its turn, and makes the edit. Its error is safeapply's, and wraps that
	// of the edit's own function. The report has no RunID if that was not called.
	Edit(context.Context, attempt.Edit) (attempt.EditReport, error)
	// Close waits for the output to be delivered.
	Close(context.Context)
}

// A Fake is a store that brings the rest of a runner's world with it. Package safeapplytest passes
// one as the runner's store, so a scripted Terraform can never write real records.
type Fake interface {
	store.Store
	tfcli.Double
	// LocalDir takes the place of the user's directory.
	LocalDir() string
	// Go runs a supervisor in this process.
	Go(supervise func(context.Context))
}

// A Link is embedded in safeapply.Runner, to which it adds no exported name.
type Link struct{ inside *Runner }

// NewLink returns a link to inside.
func NewLink(inside *Runner) Link { return Link{inside} }

func (l Link) runner() *Runner { return l.inside }

// To returns the inside of a safeapply.Runner.
func To(r interface{ runner() *Runner }) *Runner { return r.runner() }

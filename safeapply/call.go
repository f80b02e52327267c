package safeapply

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/attempt"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/session"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/wait"
	"github.com/tfsafe/tfsafe/locktimeout"
	"github.com/tfsafe/tfsafe/statelock"
)

// ErrNoCheckout means that a call needs the Terraform configuration, and [Options.Backend] stands in for it.
var ErrNoCheckout = errors.New("this needs the Terraform configuration; use its directory, and no backend type")

// A view is one call's access to its state. It never waits behind a run.
type view struct {
	*reporter
	site  *session.Session
	judge holder.Judge
	usual locktimeout.Recommendation
	// notes say what is amiss with the store.
	notes    []string
	journals *ledger.JournalReader
}

// look identifies the state. Close its site after use.
func (r *Runner) look(ctx context.Context, out *reporter) (*view, error) {
	tf, backend, err := r.identify()
	if err != nil {
		return nil, err
	}
	out.setState(backend.State())
	s := session.Open(ctx, session.Config{
		Terraform: tf, Backend: backend, Inspector: r.opts.Inspector, Store: r.opts.Store, StorePatience: r.storePatience, Warn: out.Warn,
	})
	return &view{
		reporter: out, site: s, journals: new(ledger.JournalReader),
		judge: holder.Judge{Session: s, Probes: r.opts.Probes, ProbeTimeout: r.opts.ProbeTimeout},
	}, nil
}

// identify reads which state the runner uses. tf is nil if there is no checkout.
func (r *Runner) identify() (tf *tfcli.CLI, backend *statelock.Backend, err error) {
	settings := r.backendSettings()
	kind := r.opts.Backend
	if kind == "" {
		if tf, err = r.terraform.WithBackend(settings); err != nil {
			return nil, nil, err
		}
		backend, err = tf.Backend()
		return tf, backend, err
	}
	backend, err = statelock.NewBackend(kind, settings.Values, settings.Files,
		&statelock.BackendOptions{Dir: r.terraform.Dir(), Workspace: r.opts.Workspace, Getenv: r.terraform.Getenv})
	return nil, backend, err
}

// reading runs a call that neither plans nor applies. With settings of its own
// it may have to initialise the backend, which waits only for another init.
func reading[T any](ctx context.Context, r *Runner, read func(*view) (T, error)) (T, error) {
	out := r.newReporter()
	defer out.drain(ctx) //nolint:errcheck // there is no result to put it in
	if r.opts.Backend == "" && !r.backendSettings().Empty() {
		if err := r.initIfNeeded(ctx, out); err != nil {
			return *new(T), err
		}
	}
	v, err := r.look(ctx, out)
	if err != nil {
		return *new(T), err
	}
	defer v.site.Close()
	return read(v)
}

// A call is a view that is ready to plan and apply.
type call struct {
	*view
	runner *Runner
	waiter *wait.Waiter
	// tracker is nil until the call is listed as a run.
	tracker     *ledger.Tracker
	job         attempt.Job
	history     *locktimeout.History
	changeLocks *changelock.Locks
	target      changelock.Target
}

// begin does all that comes before running these Terraform commands. Close the call's site after use.
func (r *Runner) begin(ctx context.Context, out *reporter, change string, commands ...string) (_ *call, err error) {
	if r.opts.Backend != "" {
		return nil, ErrNoCheckout
	}
	plansFirst := commands[0] == "plan"
	if plansFirst {
		r.opening.Store(out.opening)
	} else if ofPlan := r.opening.Swap(nil); ofPlan != nil {
		out.opening = ofPlan
	}
	if err := announceEnvironment(out, r.terraform, commands); err != nil {
		return nil, err
	}
	// A plan says which release it is as it starts, which spares a command.
	if !plansFirst {
		if _, err := r.terraform.Version(ctx); err != nil {
			return nil, err
		}
	}
	c := &call{runner: r}
	if err := r.initIfNeeded(ctx, out); err != nil {
		return nil, err
	}
	if c.view, err = r.look(ctx, out); err != nil {
		return nil, err
	}
	if err := c.prepare(ctx, change); err != nil {
		c.site.Close()
		return nil, err
	}
	return c, nil
}

func (c *call) prepare(ctx context.Context, change string) (err error) {
	r, opts := c.runner, &c.runner.opts
	if err := c.site.Backend.CheckLocking(); err != nil {
		return err
	}
	if c.history, err = locktimeout.New(c.site.Store, &opts.Timeouts); err != nil {
		return err
	}
	if c.changeLocks, err = changelock.New(c.site.Store, &opts.ChangeLocks); err != nil {
		return err
	}
	c.introduce(EventNotice, "Using %s on %s, with records in %s.", filepath.Base(r.terraform.Binary()), c.site.State, c.site.StoreName())
	if c.usual, err = c.history.Recommend(ctx, c.site.State); err != nil {
		return err
	}
	c.target = changelock.TargetOf(c.site.Backend)
	c.waiter = wait.New(wait.Config{
		Judge: c.judge, Listener: c.view, Reclaim: opts.Reclaim, WhileAlive: opts.WaitWhileAlive && opts.LockTimeout == 0,
		PerHolder: cmp.Or(opts.LockTimeout, c.usual.Timeout), Overall: cmp.Or(opts.LockTimeout, opts.MaxWait),
	})
	c.job = attempt.Job{
		Session: c.site, Listener: c.reporter, Origin: r.origin, Change: change, InterruptOnLockLoss: opts.InterruptOnLockLoss,
		Defend: !opts.NoLockDefence, Typical: c.usual.Typical, Longest: c.usual.Longest,
	}

	if opts.LockTimeout == 0 {
		c.introduce(EventNotice, "%s", c.usual.Reason)
	}
	switch {
	case r.defaultStore && r.getenv("CI") != "":
		c.introduce(EventWarning, "The default store will not outlive this CI runner, so other jobs see none of its history, queue or holds. Use a shared store.")
	case r.defaultStore && c.site.State.Backend != statelock.Local:
		c.introduce(EventNotice, "%s", privateStoreNote)
	}
	if c.site.Inspector == nil {
		c.introduce(EventNotice, "Carrying on without reading the lock (%v). Terraform will do any waiting.", c.site.NoInspector)
	}
	return nil
}

// announceNewWorkspace says if a plan is about to create its workspace, since that may be a typing error.
func (c *call) announceNewWorkspace(ctx context.Context) {
	if c.usual.Samples == 0 && errors.Is(c.site.CheckWorkspace(ctx), ErrNoWorkspace) {
		c.Warn("The workspace %q does not exist, so this creates it, with an empty state.", c.site.State.Workspace)
	}
}

// announceEnvironment names inherited flags without their values, which may be secret.
func announceEnvironment(out *reporter, tf *tfcli.CLI, commands []string) error {
	var names []string
	for _, command := range commands {
		flags, err := tf.CheckedFlags(command)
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
		out.introduce(EventNotice, "Terraform inherits %s.", strings.Join(names, ", "))
	}
	if tf.DropsLogging() {
		out.introduce(EventWarning, "TF_LOG is ignored, since Terraform's own log holds secrets. Set TF_LOG_PATH too, and it goes to that file.")
	}
	return nil
}

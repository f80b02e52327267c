package safeapply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/manifest"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/statelock"
)

func upstreamOf(b manifest.Upstream) Upstream {
	return Upstream{Dir: b.Dir, Workspace: b.State.Workspace}
}

// An upstreamReading holds outputs in clear, and so stays in memory.
type upstreamReading struct {
	tfcli.Published
	dir   string
	state statelock.State
}

func (r upstreamReading) bind(key manifest.Key) manifest.Upstream {
	return manifest.Upstream{Dir: r.dir, State: r.state, Outputs: key.SealOutputs(r.Published)}
}

// checkApplied refuses to take an empty state for one whose outputs have not
// changed. It is just what the wrong directory, backend or workspace would show.
func (r upstreamReading) checkApplied() error {
	if !r.Empty {
		return nil
	}
	return refusePlan(ErrUpstreamEmpty, "it comes after %s, whose %s is empty; apply that first and plan again, or check that directory's backend and workspace",
		plain.Line(r.dir), plain.Line(r.state.String()))
}

// readUpstreams comes before planning, so that a change during the plan outdates it.
func (c *call) readUpstreams(ctx context.Context, after []Upstream, toApply bool) (readings []upstreamReading, err error) {
	for _, u := range after {
		u.Dir, err = manifest.PortablePath(c.session.Terraform.Dir(), u.Dir)
		if err != nil {
			return nil, err
		}
		u.Workspace = cmp.Or(u.Workspace, c.session.State.Workspace)
		reading, err := c.readUpstream(ctx, u)
		switch {
		case err != nil:
			return nil, err
		case reading.Empty && toApply:
			return nil, reading.checkApplied()
		case reading.Empty:
			c.out.Warn("The upstream %s has an empty %s, so this plan can be reviewed but not applied.", plain.Line(u.Dir), plain.Line(reading.state.String()))
		default:
			c.out.Notice("Binding the plan to the outputs of %s, in the %s.", plain.Line(u.Dir), plain.Line(reading.state.String()))
		}
		readings = append(readings, reading)
	}
	return readings, nil
}

// bindUpstreams reads the outputs once more, since it is not known which ones the plan saw if they differ.
func (c *call) bindUpstreams(ctx context.Context, before []upstreamReading, key manifest.Key) (bound []manifest.Upstream, err error) {
	for _, reading := range before {
		b := reading.bind(key)
		now, err := c.readUpstream(ctx, upstreamOf(b))
		if err == nil {
			err = compareUpstream(b, now.bind(key))
		}
		if err != nil {
			return nil, err
		}
		bound = append(bound, b)
	}
	return bound, nil
}

func (c *call) checkUpstream(ctx context.Context, bound manifest.Upstream, key manifest.Key) error {
	now, err := c.readUpstream(ctx, upstreamOf(bound))
	if err != nil {
		return err
	}
	return cmp.Or(compareUpstream(bound, now.bind(key)), now.checkApplied())
}

func compareUpstream(b, now manifest.Upstream) error {
	dir := plain.Line(b.Dir)
	if now.State != b.State {
		return refusePlan(ErrOtherState, "it comes after the %s, and %s now uses the %s; initialise that directory as it was, or plan again",
			plain.Line(b.State.String()), dir, plain.Line(now.State.String()))
	}
	all := maps.Clone(now.Outputs)
	maps.Copy(all, b.Outputs)
	changed := slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool { return b.Outputs[name] == now.Outputs[name] })
	if len(changed) == 0 {
		return nil
	}
	return &PlanError{
		Reason: ErrUpstreamChanged,
		detail: staleError(fmt.Sprintf("outputs of the upstream %s have changed since it was made (%s); plan again", dir, listSome(changed))),
	}
}

// A staleError is a refusal that planning again cures.
type staleError string

func (e staleError) Error() string { return string(e) }

func (staleError) Is(target error) bool { return target == ErrPlanStale }

func (c *call) readUpstream(ctx context.Context, u Upstream) (upstreamReading, error) {
	reading := upstreamReading{dir: u.Dir}
	r, err := c.upstreamRunner(u)
	if err == nil {
		reading.state, reading.Published, err = r.readOutputs(ctx, c.out, recordsIfAny)
	}
	switch {
	case errors.Is(err, ErrNoWorkspace):
		return reading, fmt.Errorf("reading the outputs of the upstream %s: %w, and name the upstream's workspace if it differs, as DIR:WORKSPACE",
			plain.Line(u.Dir), err)
	case err != nil:
		return reading, fmt.Errorf("reading the outputs of the upstream %s: %w", plain.Line(u.Dir), err)
	case reading.state == c.session.State:
		return reading, fmt.Errorf("the upstream %s uses the very state that is being planned; name another root module", plain.Line(u.Dir))
	}
	return reading, nil
}

// checkSettled refuses an upstream in mid-apply or after an incident. A state that was saved
// along the way can have a new output before all that it depends on exists.
func (c *call) checkSettled(ctx context.Context) error {
	blocks, err := holder.ReadBlocks(ctx, c.session.Ledger, "")
	if len(blocks.Active) > 0 {
		return refusePlan(ErrUpstreamUnsettled, "apply %s is under way on the %s; let it finish, and plan again", plain.Line(blocks.Active[0].ID), c.session.State)
	}
	if i := slices.IndexFunc(blocks.Holds, func(h ledger.Hold) bool { return h.Cause != ledger.Manual }); i >= 0 {
		return refusePlan(ErrUpstreamUnsettled, "the %s has an incident: %s. Recover that first", c.session.State, holdOf(blocks.Holds[i]))
	}
	return err
}

// upstreamRunner shares the binary and the credentials, but nothing that chooses this call's own state.
func (c *call) upstreamRunner(u Upstream) (*Runner, error) {
	tf, opts := c.session.Terraform, &c.runner.opts
	dir := manifest.ResolvePath(tf.Dir(), u.Dir)
	if files, _ := tfconfig.Files(dir); len(files) == 0 {
		return nil, fmt.Errorf("%s holds no Terraform configuration; name the upstream from the directory of the one being planned", dir)
	}
	env := map[string]string{}
	maps.Copy(env, opts.Env)
	if filepath.IsAbs(tf.Getenv("TF_DATA_DIR")) {
		env["TF_DATA_DIR"] = ""
	}
	for _, name := range []string{"TF_CLI_ARGS", "TF_CLI_ARGS_init"} {
		if strings.Contains(tf.Getenv(name), "-backend-config") {
			env[name] = ""
		}
	}
	return New(dir, &Options{
		Binary: tf.Binary(), Workspace: u.Workspace, Env: env, CleanEnv: opts.CleanEnv,
		Store: opts.Store, StoreBeside: opts.StoreBeside, LockTimeout: opts.LockTimeout, MaxWait: opts.MaxWait,
	})
}

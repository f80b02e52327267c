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

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/statelock"
)

// A boundUpstream is an upstream's outputs, as they were while planning.
type boundUpstream struct {
	Dir   string          `json:"dir"`
	State statelock.State `json:"state"`
	// Outputs holds a seal for each name.
	Outputs map[string]string `json:"outputs"`
}

func (b boundUpstream) upstream() Upstream { return Upstream{Dir: b.Dir, Workspace: b.State.Workspace} }

// An upstreamReading holds outputs in clear, and so stays in memory.
type upstreamReading struct {
	tfcli.Published
	dir   string
	state statelock.State
}

// bind also keys its seals with the upstream's lineage, since a plan's reader may have no right to that state.
func (r upstreamReading) bind(key sealKey) boundUpstream {
	key = key.with([]byte(r.Lineage))
	bound := boundUpstream{Dir: r.dir, State: r.state, Outputs: map[string]string{}}
	for name, output := range r.Outputs {
		bound.Outputs[name] = key.seal(name, string(output.Type), string(output.Value))
	}
	return bound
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
		if u.Dir, err = portablePath(c.site.Terraform.Dir(), u.Dir); err != nil {
			return nil, err
		}
		u.Workspace = cmp.Or(u.Workspace, c.site.State.Workspace)
		reading, err := c.readUpstream(ctx, u)
		switch {
		case err != nil:
			return nil, err
		case reading.Empty && toApply:
			return nil, reading.checkApplied()
		case reading.Empty:
			c.Warn("The upstream %s has an empty %s, so this plan can be reviewed but not applied.", plain.Line(u.Dir), plain.Line(reading.state.String()))
		default:
			c.Notice("Binding the plan to the outputs of %s, in the %s.", plain.Line(u.Dir), plain.Line(reading.state.String()))
		}
		readings = append(readings, reading)
	}
	return readings, nil
}

// bindUpstreams reads the outputs once more, since it is not known which ones the plan saw if they differ.
func (c *call) bindUpstreams(ctx context.Context, before []upstreamReading, key sealKey) (bound []boundUpstream, err error) {
	for _, reading := range before {
		b := reading.bind(key)
		now, err := c.readUpstream(ctx, b.upstream())
		if err == nil {
			err = b.compare(now.bind(key))
		}
		if err != nil {
			return nil, err
		}
		bound = append(bound, b)
	}
	return bound, nil
}

func (c *call) checkUpstream(ctx context.Context, bound boundUpstream, key sealKey) error {
	now, err := c.readUpstream(ctx, bound.upstream())
	if err != nil {
		return err
	}
	return cmp.Or(bound.compare(now.bind(key)), now.checkApplied())
}

func (b boundUpstream) compare(now boundUpstream) error {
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
		reading.state, reading.Published, err = r.readOutputs(ctx, c.reporter)
	}
	switch {
	case errors.Is(err, ErrNoWorkspace):
		return reading, fmt.Errorf("reading the outputs of the upstream %s: %w, and name the upstream's workspace if it differs (`--after DIR:WORKSPACE`)", plain.Line(u.Dir), err)
	case err != nil:
		return reading, fmt.Errorf("reading the outputs of the upstream %s: %w", plain.Line(u.Dir), err)
	case reading.state == c.site.State:
		return reading, fmt.Errorf("the upstream %s uses the very state that is being planned; name another root module", plain.Line(u.Dir))
	}
	return reading, nil
}

// upstreamRunner shares the binary and the credentials, but nothing that chooses this call's own state.
func (c *call) upstreamRunner(u Upstream) (*Runner, error) {
	tf, opts := c.site.Terraform, &c.runner.opts
	dir := resolvePath(tf.Dir(), u.Dir)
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
		Store: opts.Store, LockTimeout: opts.LockTimeout, MaxWait: opts.MaxWait,
	})
}

package tfcli

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/tfcli/process"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// A Watcher follows a command as it runs. Its functions must not block.
type Watcher struct {
	// Identified, if set, is called once a plan's or apply's Terraform is found
	// among the processes. Behind a wrapper, that may be never.
	Identified func(proc.Member)
	// Message is called for each line of output, one call at a time.
	Message func(*tfmsg.Message)
	// Withheld, if set, is told at once of a message that may still hold secrets. Message gets it
	// later, after Ended, if set, is told that Terraform has gone.
	Withheld func(*tfmsg.Message)
	Ended    func()
	Warn     func(format string, args ...any)
	// UserAgent is added to the providers' requests.
	UserAgent string
}

// onFirst returns a watcher that also calls do, before the first message of this type.
func (w Watcher) onFirst(kind tfmsg.MessageType, do func()) Watcher {
	do = sync.OnceFunc(do)
	relay := w.Message
	w.Message = func(m *tfmsg.Message) {
		if m.Type == kind {
			do()
		}
		relay(m)
	}
	return w
}

// PlanArgs are the arguments of `terraform plan`.
type PlanArgs struct {
	Out                  string
	Targets, Replace     []string
	Destroy, RefreshOnly bool
	Parallelism          int
	LockTimeout          time.Duration
	NoLock               bool
	// Saved, if set, is called when a plan that has changes begins to list them. It has saved its file by then.
	Saved func()
}

// Plan runs `terraform plan -json -out`. Exit code 2 means changes.
func (c *CLI) Plan(ctx context.Context, args PlanArgs, w Watcher) (Exit, error) {
	tuning, err := c.tuning("plan", args.Parallelism)
	if err != nil {
		return Exit{}, err
	}
	files, cleanUp, err := c.varFiles(c.variables)
	if err != nil {
		return Exit{}, err
	}
	defer cleanUp()
	options := []tfexec.PlanOption{
		tfexec.Out(args.Out), tfexec.Lock(!args.NoLock), lockTimeout(args.LockTimeout),
		tfexec.Destroy(args.Destroy), tfexec.Parallelism(tuning.parallelism), tfexec.Refresh(tuning.refresh || args.RefreshOnly),
	}
	for _, file := range files {
		options = append(options, tfexec.VarFile(file))
	}
	for _, address := range args.Targets {
		options = append(options, tfexec.Target(address))
	}
	// terraform-exec checks the version for these, so each is there as an option and as a flag.
	checked := []tfexec.PlanOption{tfexec.RefreshOnly(args.RefreshOnly)}
	flags := []string{"-json"}
	if args.RefreshOnly {
		flags = append(flags, "-refresh-only")
	}
	for _, address := range args.Replace {
		checked = append(checked, tfexec.Replace(address))
		flags = append(flags, "-replace="+address)
	}

	var hasChanges bool
	cmd := command{name: "plan", needsVersion: true, process: process.Spec{Command: "plan", Token: args.Out}}
	cmd.censor = &censor{cli: c, planFile: args.Out}
	cmd.request = Request{Plan: args.Out, Destroy: args.Destroy, RefreshOnly: args.RefreshOnly, NoLock: args.NoLock}
	cmd.shortcut = &shortcut{flags: flags, call: func(ctx context.Context, tf *tfexec.Terraform, _ io.Writer) (err error) {
		hasChanges, err = tf.Plan(ctx, options...)
		return err
	}}
	if args.Saved != nil {
		w = w.onFirst(tfmsg.TypePlannedChange, args.Saved)
	}
	exit, err := c.checkingVersion(ctx, w, func(ctx context.Context, w Watcher) (Exit, error) {
		return c.stream(ctx, cmd, w, func(ctx context.Context, tf *tfexec.Terraform, stdout io.Writer) (err error) {
			hasChanges, err = tf.PlanJSON(ctx, stdout, slices.Concat(options, checked)...)
			return err
		})
	})
	if hasChanges {
		exit.Code = 2 // which terraform-exec does not report
	}
	return exit, err
}

// ApplyArgs are the arguments of `terraform apply`.
type ApplyArgs struct {
	Plan        string
	Parallelism int
	LockTimeout time.Duration
	// Env is added to the environment.
	Env map[string]string
}

// Apply runs `terraform apply -json` on a saved plan, with locking on.
func (c *CLI) Apply(ctx context.Context, args ApplyArgs, w Watcher) (Exit, error) {
	if args.Plan == "" {
		return Exit{}, fmt.Errorf("refusing to apply in %s without a saved plan", c.dir)
	}
	tuning, err := c.tuning("apply", args.Parallelism)
	if err != nil {
		return Exit{}, err
	}
	version, err := c.Version(ctx)
	if err != nil {
		return Exit{}, err
	}
	options := []tfexec.ApplyOption{lockTimeout(args.LockTimeout), tfexec.Parallelism(tuning.parallelism)}
	env := map[string]string{}
	// A plan does not keep ephemeral variables, and OpenTofu may need one to decrypt it.
	switch {
	case version.TakesVariablesAtApply():
		files, cleanUp, err := c.varFiles(c.variables)
		if err != nil {
			return Exit{}, err
		}
		defer cleanUp()
		for _, file := range files {
			options = append(options, tfexec.VarFile(file))
		}
	case version.Product == tfmsg.OpenTofu:
		// It refuses -var-file beside a saved plan.
		env, err = c.variablesAsEnvironment()
		if err != nil {
			return Exit{}, err
		}
	}
	maps.Copy(env, args.Env)
	return c.apply(ctx, args.Plan, env, w, options...)
}

func (c *CLI) apply(ctx context.Context, plan string, env map[string]string, w Watcher, options ...tfexec.ApplyOption) (Exit, error) {
	options = append(options, tfexec.DirOrPlan(plan), tfexec.Lock(true))
	cmd := command{name: "apply", env: env, needsVersion: true, process: process.Spec{Command: "apply", Token: plan}}
	c.LearnForApply(ctx, plan)
	cmd.censor = &censor{cli: c, planFile: plan, applying: true, readPlan: true}
	cmd.request = Request{Plan: plan}
	cmd.shortcut = &shortcut{flags: []string{"-json"}, call: func(ctx context.Context, tf *tfexec.Terraform, _ io.Writer) error {
		return tf.Apply(ctx, options...)
	}}
	return c.stream(ctx, cmd, w, func(ctx context.Context, tf *tfexec.Terraform, stdout io.Writer) error {
		return tf.ApplyJSON(ctx, stdout, options...)
	})
}

// Rehearse starts an apply that can only fail, since its plan does not exist,
// to see what becomes of an apply's output. It locks nothing and changes nothing.
func (c *CLI) Rehearse(ctx context.Context, w Watcher) (Exit, error) {
	return c.apply(ctx, "tfsafe-rehearsal-"+record.NewID()+".tfplan", nil, w)
}

func lockTimeout(d time.Duration) *tfexec.LockTimeoutOption {
	return tfexec.LockTimeout(fmt.Sprintf("%.0fs", max(d, 0).Round(time.Second).Seconds()))
}

// stream runs a command whose output is meant for people. terraform-exec
// writes it a whole line at a time, however long.
func (c *CLI) stream(ctx context.Context, cmd command, w Watcher, call call) (Exit, error) {
	// The redactor knows the secrets only in those pipes that have been read.
	if err := c.load(c.inheritedFiles(cmd.name)); err != nil {
		return Exit{}, err
	}
	redactor := c.Redactor(c.variables, cmd.secrets...)

	var mu sync.Mutex
	var ready, stopping atomic.Bool
	parse := func(line []byte, onStderr bool) *tfmsg.Message {
		m := tfmsg.Parse(c.restoreNames(line), redactor)
		m.Command = cmd.name
		m.Stderr = onStderr
		return &m
	}
	hear := func(line []byte, onStderr bool) {
		m := parse(line, onStderr)
		if m.Type == tfmsg.TypeVersion {
			ready.Store(true)
		}
		if m.Interrupts() > 0 {
			stopping.Store(true)
		}
		mu.Lock()
		defer mu.Unlock()
		censored := cmd.censor != nil && !onStderr
		if censored && cmd.censor.learnsAt(m) {
			m = parse(line, onStderr)
		}
		if !censored || !cmd.censor.withholds(m, line) {
			w.Message(m)
		} else if w.Withheld != nil {
			w.Withheld(m)
		}
	}
	cmd.stdout = func(line []byte) { hear(line, false) }
	cmd.stderr = func(line []byte) { hear(line, true) }
	cmd.process.Ready = ready.Load
	cmd.process.Stopping = stopping.Load
	cmd.process.Identified = w.Identified
	cmd.process.Warn = w.Warn
	cmd.userAgent = w.UserAgent
	cmd.mayLog = true
	exit, err := c.run(ctx, cmd, call)

	mu.Lock()
	defer mu.Unlock()
	if cmd.censor != nil && cmd.censor.withheld != nil {
		if w.Ended != nil {
			w.Ended()
		}
		for _, line := range cmd.censor.release(ctx) {
			w.Message(parse(line, false))
		}
	}
	return exit, err
}

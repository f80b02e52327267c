package terraform

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/proc"
)

// A Watcher follows a command as it runs. Its functions must not block.
type Watcher struct {
	// Started is called once the process is up, unless it ends first.
	Started func(proc.ID)
	// Message is called for each line of output, one call at a time.
	Message func(*Message)
	// UserAgent is added to the providers' requests.
	UserAgent string
}

// InitArgs are the arguments of `terraform init`.
type InitArgs struct {
	BackendConfig        map[string]string
	BackendConfigFiles   []string
	Upgrade, Reconfigure bool
}

// Init runs `terraform init`.
func (c *CLI) Init(ctx context.Context, args InitArgs, w Watcher) (Exit, error) {
	if _, err := c.CheckedFlags("init"); err != nil {
		return Exit{}, err
	}
	// Settings may be secrets, so they travel in the environment, not on the
	// command line. Files go the same way, first, so that settings win.
	extra, secrets := c.env["TF_CLI_ARGS_init"], []string(nil)
	for _, file := range args.BackendConfigFiles {
		extra += " " + plain.Word("-backend-config="+file)
	}
	for _, name := range slices.Sorted(maps.Keys(args.BackendConfig)) {
		value := args.BackendConfig[name]
		extra += " " + plain.Word("-backend-config="+name+"="+value)
		if secrets = append(secrets, embeddedSecrets(value)...); slices.Contains(secretSettings, name) {
			secrets = append(secrets, value)
		}
	}
	cmd := command{name: "init", env: map[string]string{"TF_CLI_ARGS_init": extra}, anyWorkspace: true, redactor: c.Redactor(Variables{}, secrets...)}
	return c.stream(ctx, cmd, w, func(ctx context.Context, tf *tfexec.Terraform, _ io.Writer) error {
		return tf.Init(ctx, tfexec.Upgrade(args.Upgrade), tfexec.Reconfigure(args.Reconfigure))
	})
}

// PlanArgs are the arguments of `terraform plan`.
type PlanArgs struct {
	Out                  string
	Variables            Variables
	Targets, Replace     []string
	Destroy, RefreshOnly bool
	Parallelism          int
	LockTimeout          time.Duration
}

// Plan runs `terraform plan -json -out`, with locking on.
func (c *CLI) Plan(ctx context.Context, args PlanArgs, w Watcher) (exit Exit, hasChanges bool, err error) {
	tuning, err := c.tuning("plan", args.Parallelism)
	if err != nil {
		return Exit{}, false, err
	}
	files, cleanUp, err := c.varFiles(args.Variables)
	if err != nil {
		return Exit{}, false, err
	}
	defer cleanUp()
	options := []tfexec.PlanOption{
		tfexec.Out(args.Out), tfexec.Lock(true), lockTimeout(args.LockTimeout),
		tfexec.Destroy(args.Destroy), tfexec.RefreshOnly(args.RefreshOnly),
		tfexec.Parallelism(tuning.parallelism), tfexec.Refresh(tuning.refresh || args.RefreshOnly),
	}
	for _, file := range files {
		options = append(options, tfexec.VarFile(file))
	}
	for _, address := range args.Targets {
		options = append(options, tfexec.Target(address))
	}
	for _, address := range args.Replace {
		options = append(options, tfexec.Replace(address))
	}
	cmd := command{name: "plan", redactor: c.Redactor(args.Variables)}
	exit, err = c.stream(ctx, cmd, w, func(ctx context.Context, tf *tfexec.Terraform, stdout io.Writer) (err error) {
		hasChanges, err = tf.PlanJSON(ctx, stdout, options...)
		return err
	})
	return exit, hasChanges, err
}

// ApplyArgs are the arguments of `terraform apply`.
type ApplyArgs struct {
	Plan string
	// Variables are for ephemeral variables, which a plan does not keep.
	// Releases without those reject variables, and are given none.
	Variables   Variables
	Parallelism int
	LockTimeout time.Duration
}

// TakesVariablesAtApply reports whether the release has ephemeral variables.
func (v Version) TakesVariablesAtApply() bool { return v.AtLeast("1.10.0", "1.11.0") }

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
	options := []tfexec.ApplyOption{
		tfexec.DirOrPlan(args.Plan), tfexec.Lock(true), lockTimeout(args.LockTimeout), tfexec.Parallelism(tuning.parallelism),
	}
	if version.TakesVariablesAtApply() {
		files, cleanUp, err := c.varFiles(args.Variables)
		if err != nil {
			return Exit{}, err
		}
		defer cleanUp()
		for _, file := range files {
			options = append(options, tfexec.VarFile(file))
		}
	}
	cmd := command{name: "apply", redactor: c.Redactor(args.Variables)}
	return c.stream(ctx, cmd, w, func(ctx context.Context, tf *tfexec.Terraform, stdout io.Writer) error {
		return tf.ApplyJSON(ctx, stdout, options...)
	})
}

func lockTimeout(d time.Duration) *tfexec.LockTimeoutOption {
	return tfexec.LockTimeout(fmt.Sprintf("%.0fs", max(d, 0).Round(time.Second).Seconds()))
}

// stream runs a command whose output is meant for people. terraform-exec
// writes it a whole line at a time, however long.
func (c *CLI) stream(ctx context.Context, cmd command, w Watcher, call func(context.Context, *tfexec.Terraform, io.Writer) error) (Exit, error) {
	tf, giveBack, err := c.borrow(ctx)
	if err != nil {
		return Exit{}, err
	}
	defer giveBack()
	if path := c.env["TF_LOG_PATH"]; path != "" {
		if err := errors.Join(tf.SetLog(c.env["TF_LOG"]), tf.SetLogPath(path)); err != nil {
			return Exit{}, err
		}
	}

	var mu sync.Mutex
	cmd.stopping, cmd.started, cmd.userAgent = new(atomic.Bool), w.Started, w.UserAgent
	cmd.stdout = writerFunc(func(line []byte) {
		m := parseMessage(line, cmd.redactor)
		if m.Interrupts() > 0 {
			cmd.stopping.Store(true)
		}
		mu.Lock()
		defer mu.Unlock()
		if w.Message != nil {
			w.Message(&m)
		}
	})
	cmd.stderr = cmd.stdout
	return c.execute(ctx, tf, cmd, func(ctx context.Context, stdout io.Writer) error { return call(ctx, tf, stdout) })
}

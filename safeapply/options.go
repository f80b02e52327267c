package safeapply

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/locktimeout"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// NoWait is the [Options.LockTimeout] that gives up at once if anything is in the way.
const NoWait time.Duration = -1

// Options configure a [Runner]. The zero value is ready to use.
type Options struct {
	// Binary is a path, or a name on PATH. The default is terraform, or else tofu.
	Binary string
	// Workspace overrides TF_WORKSPACE and the workspace selected in the
	// directory. That selection is never changed.
	Workspace string
	// Env is laid over this process's environment.
	Env map[string]string
	// CleanEnv starts Terraform from Env and a few essentials, such as PATH and
	// HOME, so that providers and provisioners see none of this process's secrets. TRACEPARENT
	// and TRACESTATE are kept.
	CleanEnv bool
	// BackendConfig and BackendConfigFiles complete a partial backend block, as in
	// [InitOptions]. They are the runner's own: it initialises for them when it
	// has to, and leaves what the directory is initialised for as it is.
	BackendConfig      map[string]string
	BackendConfigFiles []string
	// Backend names a state without a checkout or a binary. BackendConfig and
	// BackendConfigFiles must then hold all its settings. Such a runner cannot plan or apply.
	Backend statelock.BackendType
	// Vars mean what they would after -var, but stay off the command line.
	// Every command that may need them gets them. An apply refuses values other
	// than its plan's, except for ephemeral variables.
	Vars map[string]string
	// VarValues are variables as Go values, which [encoding/json] encodes at [New]. A
	// string stays text, even one with "${name}" in it. They are otherwise like Vars, and win over them.
	VarValues map[string]any
	// VarFiles are relative to the directory. Later ones win, and Vars win over all of them.
	VarFiles []string
	// Parallelism limits concurrent operations. The default is Terraform's.
	Parallelism int

	// Store keeps history, run records, holds, the queue and the audit trail. The default
	// is StoreBeside or, for a local state, [store.Default]. Without any, a runner
	// can plan and read, and refuses to write with [ErrNoStore].
	Store store.Store
	// StoreBeside opens the store beside a remote state, which also says if its records are
	// elsewhere. Package auto sets it. One that is an [io.Closer] is closed after each call.
	StoreBeside func(context.Context, *statelock.Backend) (store.Store, error)

	// Output receives readable lines, and OnEvent typed events, as they happen.
	// Each is called from a goroutine of its own, one call at a time. One that
	// is slow, fails or panics does not affect the run: see [Result.OutputErr].
	Output  io.Writer
	OnEvent func(Event)
	// Logger gets each event in the same way, and then how the run ended, with the run's ID,
	// state, actor, change and labels. Terraform's own lines, progress and phases are at debug level.
	Logger *slog.Logger
	// ShowDiff adds each new plan's full diff to the output, at the cost of one
	// more Terraform command.
	ShowDiff bool
	// OutputTimeout is how long a finished call waits for Output and OnEvent to
	// catch up, in all, before it drops the rest. The default is 10 seconds. A call
	// that was cancelled waits at most 2.
	OutputTimeout time.Duration

	// LockTimeout is the whole time that a call may wait, in the queue and for
	// the lock. By default each holder in turn gets a timeout measured from past
	// applies, up to MaxWait in all. See also [NoWait].
	LockTimeout time.Duration
	// MaxWait limits the wait for all holders together, unless LockTimeout is set.
	// The default is 12 hours.
	MaxWait time.Duration
	// WaitWhileAlive waits past the measured timeout for a holder that is proven alive, up to MaxWait.
	WaitWhileAlive bool
	// Timeouts shapes the measured timeout.
	Timeouts locktimeout.Options

	// Inspector reads the lock on backends other than local and http, which are
	// built in. Without one, Terraform does the waiting, no holder is ever proven
	// dead, and a lost lock shows only at the end. An inspector that is an
	// [io.Closer] is closed when the call that opened it returns.
	Inspector statelock.OpenFunc
	// Probes are asked about a lock's holder, besides the process and heartbeat probes.
	Probes []liveness.Probe
	// ProbeTimeout limits each probe. The default is [liveness.DefaultTimeout].
	ProbeTimeout time.Duration
	// Origin says where runs execute. The default is [liveness.DetectOrigin].
	Origin *liveness.Origin
	// Reclaim lets a waiting run remove a lock whose holder is proven dead. If
	// that holder may have changed something, a hold is placed first.
	Reclaim bool
	// Recover lets [Runner.Run], with Reclaim, clear such a hold and go on to plan afresh. It returns
	// the steps that it took, and an error unless the incident is over. Package auto sets it to recovery.Auto.
	Recover func(ctx context.Context, dir string, opts *Options) (steps []string, err error)

	// SaveState says how much finished work a machine that vanishes can take with it.
	SaveState SaveState

	// NoLockDefence leaves the lock as Terraform wrote it. By default, where the
	// inspector is a [statelock.Defender], a run signs its lock so that a bare
	// Terraform says whose it is, and an apply puts it back if it is removed.
	NoLockDefence bool
	// InterruptOnLockLoss interrupts an apply whose lock was taken away. That
	// writes state at once, over the other writer's, and taints what is in
	// flight, so by default the apply finishes.
	InterruptOnLockLoss bool
	// KillAfter, if set, kills a Terraform that takes longer to stop after an
	// interrupt. That leaves its lock behind and its work out of state.
	KillAfter time.Duration

	// Policy refuses plans before they reach Approve.
	Policy Policy
	// RollbackFrom excuses [ErrOlderCommit], [ErrUndoesLastApply] and [ErrOtherRoot], while it
	// names what is deployed: its commit or, if it has none, its run. It is audited.
	RollbackFrom string
	// Approve is asked about every plan with changes, just before it is applied.
	// An error refuses the plan. Without Approve, plans that pass Policy are applied.
	// It can say who agreed with [Plan.SetApprover].
	Approve func(context.Context, *Plan) error

	// Change names the pull request that plans and applies belong to.
	Change string
	// ChangeLocks says when a change owns a state.
	ChangeLocks changelock.Options

	// Actor is whom [Runner.Runs] and [Runner.Audit] name. The default is whoever started the GitHub
	// or GitLab job, or else user@host. tfsafe does not authenticate it.
	Actor string
	// Labels are listed with each run, for you to find it by. They are not masked,
	// and may take 4 KiB in all.
	Labels map[string]string
	// StoreLog keeps a run's first 8 MiB of events, and its outputs, in the store, for
	// [Runner.Attach] on other machines. Whoever can read the store can then read
	// all that providers and provisioners print, but for the secrets that tfsafe knows of.
	StoreLog bool
	// Supervisor is for [Runner.Start] and [Runner.StartRun].
	Supervisor Supervisor
}

const labelLimit = 4 << 10

func (o *Options) checkLabels() error {
	size := len(o.Actor)
	for name, value := range o.Labels {
		size += len(name) + len(value)
	}
	if _, unnamed := o.Labels[""]; unnamed || size > labelLimit {
		return errors.New("safeapply: each label needs a name, and the labels and the actor may take 4 KiB in all")
	}
	return nil
}

// InitOptions adjust [Runner.Init].
type InitOptions struct {
	// BackendConfig holds backend settings. They stay off the command line, and
	// win over BackendConfigFiles, which are relative to the directory.
	BackendConfig      map[string]string
	BackendConfigFiles []string
	// Upgrade and Reconfigure are Terraform's flags. State is never migrated.
	Upgrade, Reconfigure bool
}

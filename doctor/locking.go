package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tfsafe/tfsafe/internal/lockcheck"
	"github.com/tfsafe/tfsafe/statelock"
)

const (
	reconfigure     = ", then run `terraform init -reconfigure`"
	whetherLockable = "whether these credentials can write the lock"
)

// lockSwitches are the backends whose locking can be silently off. Any one of
// the settings turns it on. A test keeps this in step with Backend.CheckLocking,
// which needs an initialised directory.
var lockSwitches = map[statelock.BackendType]struct {
	settings []string
	fix      string
}{
	statelock.S3:     {[]string{"use_lockfile", "dynamodb_table"}, "set use_lockfile = true, or dynamodb_table before version 1.10"},
	statelock.HTTP:   {[]string{"lock_address"}, "set lock_address and unlock_address"},
	statelock.Consul: {[]string{"lock"}, "remove lock = false"},
	"oss":            {[]string{"tablestore_table"}, "set tablestore_endpoint and tablestore_table"},
}

// locks reports whether the settings known so far turn locking on.
func (b *backend) locks() bool {
	if b.kind == statelock.Consul {
		return !isFalse(b.setting("lock"))
	}
	lock, optional := lockSwitches[b.kind]
	return !optional || b.has(lock.settings...)
}

func (e *exam) checkLocking(b *backend) {
	lock := lockSwitches[b.kind]
	at := b.at(lock.settings...)
	doubt := b.doubt(lock.settings...)
	switch {
	case doubt != "" && !b.has(lock.settings...) && !isFalse(b.setting("lock")):
		e.cannotTell(Locking, at, fmt.Sprintf("whether the %s backend locks", b.kind), doubt, b.doubtFix)
	case !b.locks():
		subject := "the " + string(b.kind) + " backend"
		if b.initialized != nil {
			subject += ", as last initialised,"
		}
		e.add(Error, Locking, at, subject+" does not lock: Terraform's lock calls succeed and do nothing", lock.fix+reconfigure)
	case b.kind == statelock.HTTP && !b.has("unlock_address") && b.doubt("unlock_address") == "":
		e.add(Warning, Locking, at, "the http backend has no unlock_address, so Terraform never releases its lock", "set unlock_address"+reconfigure)
	case b.kind == statelock.S3 && !b.has("use_lockfile") && doubt == "":
		e.add(Warning, DynamoDBOnly, b.at("dynamodb_table"),
			"the s3 backend locks with dynamodb_table alone: Terraform deprecates it, and it does not exclude a run that uses only use_lockfile",
			"on version 1.10 or later, add use_lockfile = true and run both locks for one cycle; remove dynamodb_table once every pipeline and checkout has both")
	}
}

func (e *exam) checkCredentials(ctx context.Context, b *backend) {
	if !e.opts.Live || !b.locks() && b.initialized != nil {
		return // with locking off, any attempt would succeed
	}
	if why, fix := e.whyUnreachable(b); why != "" {
		e.cannotTell(LockCredentials, b.at(), whetherLockable, why, fix)
		return
	}
	switch failure, err := e.cli.TryLock(ctx); {
	case err != nil:
		e.cannotTell(LockCredentials, b.at(), whetherLockable, e.quote(err.Error()), "")
	case failure == nil:
		e.add(Info, LockCredentials, b.at(), "these credentials took the state lock and released it", "")
	case failure.Releasing:
		e.add(Error, LockCredentials, b.at(), "these credentials took the state lock and could not release it, so it may still be held: "+e.quote(failure.Message),
			"allow them to delete the lock, then see `tfsafe status`")
	case failure.Kind == statelock.Permission:
		e.add(Error, LockCredentials, b.at(), "these credentials cannot write the lock: "+e.quote(failure.Message),
			"allow them to create, read and delete the lock; waiting or unlocking will not help")
	case failure.Kind == statelock.Contention:
		e.add(Info, LockCredentials, b.at(), "someone else holds the state lock: this is contention, and the credentials were not refused",
			"see `tfsafe status`, and check again when the lock is free")
	default:
		e.add(Error, LockCredentials, b.at(), "the state lock cannot be taken: "+e.quote(failure.Message), "check that the lock's table, bucket or address exists")
	}
}

// checkExclusion tests the servers that can accept a lock and keep nobody out, and then the state's digest.
func (e *exam) checkExclusion(ctx context.Context, b *backend) {
	if !e.opts.Live || b.initialized == nil || !b.locks() || b.kind != statelock.HTTP && b.kind != statelock.S3 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	open := e.opts.Inspector
	if open == nil {
		open = statelock.Open
	}
	inspector, err := open(ctx, b.initialized)
	if checker, ok := inspector.(lockcheck.Checker); ok {
		err = checker.CheckExclusion(ctx)
	}
	e.checkDigest(ctx, b, inspector)
	// A lock that cannot be taken at all has its own finding.
	unusable := slices.ContainsFunc(e.findings, func(f Finding) bool { return f.Check == LockCredentials && f.Severity == Error })
	switch {
	case errors.Is(err, statelock.ErrLockingOff):
		e.add(Error, Locking, b.at(), e.quote(err.Error()), "mend the server or the backend, and check again; until then every write is refused")
	case err != nil && !unusable:
		e.cannotTell(Locking, b.at(), "whether the server keeps a second locker out", e.quote(err.Error()), "")
	}
}

// whyUnreachable says what stops Terraform from reaching the state, if anything.
func (e *exam) whyUnreachable(b *backend) (why, fix string) {
	switch {
	case b.initialized == nil:
		return "the directory is not initialised", initFix
	case e.product == "":
		return "there is no usable binary", "name a binary that works"
	}
	return "", ""
}

func (e *exam) checkDigest(ctx context.Context, b *backend, inspector statelock.Inspector) {
	digester, ok := inspector.(statelock.Digester)
	if !ok {
		return
	}
	// A writer's digest is torn for a moment at each save.
	if lock, err := inspector.Inspect(ctx); err != nil || lock != nil {
		return
	}
	if torn, _ := digester.CheckDigest(ctx); torn {
		e.add(Error, Locking, b.at("dynamodb_table"), "the digest in DynamoDB does not fit the state, so Terraform will not read it",
			"run `tfsafe recover auto --by NAME`")
	}
}

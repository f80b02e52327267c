package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/statelock"
)

// Options adjust [Check]. [CheckRepository] uses only Env and CustomStore.
type Options struct {
	// Binary is a path, or a name on PATH. The default is terraform, or else tofu.
	Binary string
	// Workspace overrides TF_WORKSPACE and the workspace selected in the directory.
	Workspace string
	// Env adds to and overrides this process's environment.
	Env map[string]string
	// BackendConfig, BackendConfigFiles, Vars and VarFiles should be the same as for runs in this directory.
	BackendConfig      map[string]string
	BackendConfigFiles []string
	Vars               map[string]string
	VarFiles           []string
	// CustomStore is true if runs in this directory use a store other than the default.
	CustomStore bool
	// Storage, if set, is asked about the bucket and table behind the backend.
	Storage Storage
	// Inspector reaches the lock for Live. The default is [statelock.Open], which does not know s3.
	Inspector statelock.OpenFunc
	// Live takes the state lock for a moment, to prove that the credentials can,
	// and checks that an http or s3 server keeps a second locker out.
	// A run that starts just then without -lock-timeout fails, and some backends
	// create the workspace if it does not exist.
	Live bool
}

// readTimeout bounds each question put to the backend or its storage.
const readTimeout = 30 * time.Second

// Check examines the Terraform configuration in dir. opts may be nil. Every problem, and
// every check that cannot be made, is a finding. An error means only that dir could not be
// read, or that ctx ended.
//
// If dir has no Terraform files of its own, Check examines the root modules and
// Terragrunt units at or under it, as [CheckRepository] does.
func Check(ctx context.Context, dir string, opts *Options) (Report, error) {
	e, err := newExam(ctx, dir, opts)
	if err != nil {
		return Report{}, err
	}
	files, err := tfconfig.Files(e.cli.Dir())
	if err != nil {
		return Report{}, err
	}
	if len(files) == 0 && e.checkRoots(ctx, e.cli.Dir()) {
		e.wholeCheckout = e.cli.Dir() == e.root
		return e.finish(ctx)
	}
	e.checkBinary(ctx)
	e.cli, err = e.cli.WithBackend(tfcli.BackendSettings{Values: e.opts.BackendConfig, Files: e.opts.BackendConfigFiles})
	if err != nil {
		return Report{}, err
	}
	if b := e.readBackend(files); b != nil {
		e.checkLocking(b)
		e.checkLocalBackend(ctx, b)
		e.checkStorage(ctx, b)
		e.checkStateFormat(ctx, b)
		e.checkCredentials(ctx, b)
		e.checkExclusion(ctx, b)
	}
	return e.finish(ctx)
}

// An exam is one run of [Check] or [CheckRepository].
type exam struct {
	opts Options
	cli  *tfcli.CLI
	// noBinary is why no binary can be used, or nil. product is empty until the binary has been run.
	noBinary error
	product  tfmsg.Product

	root        string
	inCheckout  bool
	dirs, files []string
	// wholeCheckout is true if every root in it was examined.
	wholeCheckout bool
	sawApply      bool

	// states has the first root to name each state.
	states map[string]string

	roots    []Module
	findings []Finding
	gaps     []string
}

func newExam(ctx context.Context, dir string, opts *Options) (*exam, error) {
	e := &exam{opts: *cmp.Or(opts, &Options{}), states: map[string]string{}}
	e.cli, e.noBinary = tfcli.New(tfcli.Config{
		Dir: dir, Binary: e.opts.Binary, Workspace: e.opts.Workspace, Env: e.opts.Env,
		Variables: tfcli.Variables{Files: e.opts.VarFiles, Values: e.opts.Vars},
	})
	if e.noBinary != nil && !errors.Is(e.noBinary, tfcli.ErrBinary) {
		return nil, e.noBinary
	}
	e.root, e.inCheckout = tfconfig.Checkout(e.cli.Dir())
	e.root = cmp.Or(e.root, e.cli.Dir())
	e.walk(ctx)
	return e, nil
}

// finish makes the checks that cover the whole checkout.
func (e *exam) finish(ctx context.Context) (Report, error) {
	e.checkInheritedFlags()
	e.checkStore()
	e.checkScripts(ctx)
	if e.inCheckout {
		e.checkGit(ctx)
	} else {
		e.unseen("This is not a git checkout, so no file above this directory was read, and committed state files were not looked for.")
	}
	if ctx.Err() != nil {
		return Report{}, ctx.Err()
	}
	e.sortFindings()
	suppressed := e.suppress()
	e.sortFindings()
	return Report{
		Root: e.root, Findings: append([]Finding{}, e.findings...), Modules: append([]Module{}, e.roots...),
		Suppressed: append([]Suppressed{}, suppressed...), Unseen: append([]string{}, e.gaps...),
	}, nil
}

// A place is an absolute path and a line. Either may be unset.
type place struct {
	file string
	line int
}

func (e *exam) add(severity Severity, check CheckID, at place, message, fix string) {
	e.findings = append(e.findings, Finding{
		Check: check, Severity: severity, File: e.relative(at.file), Line: at.line, Message: plain.Line(message), Fix: plain.Line(fix),
	})
}

// relative returns a path as a report shows it.
func (e *exam) relative(path string) string {
	if relative, err := filepath.Rel(e.root, path); err == nil && path != "" {
		path = relative
	}
	return plain.Line(filepath.ToSlash(path))
}

// unseen notes something that the report does not cover.
func (e *exam) unseen(format string, args ...any) {
	if gap := fmt.Sprintf(format, args...); !slices.Contains(e.gaps, gap) {
		e.gaps = append(e.gaps, gap)
	}
}

// cannotTell reports a check that could not be made: as a warning if it could have found an error.
func (e *exam) cannotTell(check CheckID, at place, what, why, fix string) {
	severity := Info
	if slices.Contains([]CheckID{Locking, LockFlag, StateInGit, LockCredentials}, check) {
		severity = Warning
	}
	e.add(severity, check, at, fmt.Sprintf("cannot tell %s: %s", what, why), fix)
}

// quote returns someone else's text, short and without the secrets that we know of.
func (e *exam) quote(text string) string {
	return fmt.Sprintf("%.400s", plain.Line(e.cli.Redactor(tfcli.Variables{}).Redact(text)))
}

// sortFindings also drops repeats, as when many units include one file.
func (e *exam) sortFindings() {
	slices.SortStableFunc(e.findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Severity.rank(), b.Severity.rank()),
			cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Check, b.Check), cmp.Compare(a.Message, b.Message))
	})
	e.findings = slices.Compact(e.findings)
}

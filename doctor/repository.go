package doctor

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/statelock"
)

// CheckRepository examines every root module and Terragrunt unit in the git checkout that
// holds dir. Outside a checkout, it examines those under dir. opts may be nil.
//
// It only reads files: it runs neither Terraform nor Terragrunt, and contacts
// nothing. So it goes by what is written, and [Report.Unseen] says what that leaves out.
func CheckRepository(ctx context.Context, dir string, opts *Options) (Report, error) {
	e, err := newExam(ctx, dir, opts)
	if err != nil {
		return Report{}, err
	}
	if !e.checkRoots(ctx, e.root) {
		e.cannotTell(Locking, place{}, whichBackend, e.root+" holds no root module and no Terragrunt unit", "check the repository that applies these files")
	}
	e.wholeCheckout = true
	return e.finish(ctx)
}

// checkRoots examines those at or under top, and reports whether there are any.
func (e *exam) checkRoots(ctx context.Context, top string) bool {
	s := e.survey(ctx)
	var unused int
	for _, dir := range e.dirs {
		if relative, err := filepath.Rel(top, dir); err != nil || !filepath.IsLocal(relative) {
			continue
		}
		m, u := s.modules[dir], s.units[dir]
		switch {
		case u != nil:
			e.checkWritten(dir, e.unitBackend(dir, u), true)
		case s.isRoot(dir, e.relative(dir)):
			e.checkWritten(dir, e.moduleBackend(dir, m), false)
		case m != nil && m.manages && !s.called[dir] && !s.sources[dir]:
			unused++
		}
	}
	if unused > 0 {
		e.unseen("Directories with resources but no backend, which their paths mark as modules, examples or tests, were not checked (%d).", unused)
	}
	if len(e.roots) == 0 {
		return false
	}
	e.unseen("Only files were read. To examine what init adds to a backend, its bucket, its state and the binary, " +
		"initialise a root and check that directory alone.")
	if e.opts.Live {
		e.cannotTell(LockCredentials, place{}, whetherLockable, "only a single root module is checked live", "check the directory of one")
	}
	return true
}

// moduleBackend returns nil, with a finding, if the backend cannot be told.
func (e *exam) moduleBackend(dir string, m *module) *backend {
	switch {
	case m.declaresBackend:
		return e.writtenBackend(m.files)
	case !m.configuresProvider:
		e.add(Info, LocalBackend, place{file: dir},
			"cannot tell whether this is a root with a local state, or a module for others: it declares no backend and no provider, and nothing here calls it", "")
		return nil
	}
	return &backend{kind: statelock.Local}
}

// checkWritten makes the checks that need only the backend as it is written, which may be nil.
func (e *exam) checkWritten(dir string, b *backend, isUnit bool) {
	e.addRoot(dir, b, isUnit)
	if b == nil {
		return
	}
	// This process's variables belong to no root in particular.
	b.getenv = func(string) string { return "" }
	if !isUnit {
		b.doubtFix = "initialise this directory as the pipeline does, and check it alone"
	}
	e.checkLocking(b)
	e.checkEncryption(b)
	e.checkSharedState(dir, b)
	if b.kind == statelock.Local {
		at := b.at()
		if at.file == "" {
			at.file = dir
		}
		e.add(Warning, LocalBackend, at, "unless the pipeline supplies a backend, this state and its lock stay on the disk of whoever applies", migrateFix)
	}
}

func (e *exam) addRoot(dir string, b *backend, isUnit bool) {
	root := Module{Dir: e.relative(dir), Terragrunt: isUnit}
	if b != nil {
		root.Backend = statelock.BackendType(e.quote(string(b.kind)))
	}
	e.roots = append(e.roots, root)
}

// allOnHCP reports whether every state is in HCP Terraform, which queues its own runs.
func (e *exam) allOnHCP() bool {
	known := slices.DeleteFunc(slices.Clone(e.roots), func(m Module) bool { return m.Backend == "" && !m.Terragrunt })
	return len(known) > 0 && !slices.ContainsFunc(known, func(m Module) bool { return !m.onHCP() })
}

// jobIsOnHCP reports whether every state, or else every root that the job's text names, is
// in HCP Terraform.
func (e *exam) jobIsOnHCP(text string) bool {
	named := slices.DeleteFunc(slices.Clone(e.roots), func(m Module) bool { return m.Dir == "." || !strings.Contains(text, m.Dir) })
	return e.allOnHCP() || len(named) > 0 && !slices.ContainsFunc(named, func(m Module) bool { return !m.onHCP() })
}

func (m Module) onHCP() bool { return m.Backend == statelock.Cloud || m.Backend == statelock.Remote }

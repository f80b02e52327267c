package doctor

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/statelock"
)

const (
	initFix      = "run `terraform init` as the pipeline does, and check again"
	whichBackend = "which backend is in use"
)

// A backend is what is known of the backend: its block, and what init made of it.
type backend struct {
	kind  statelock.BackendType
	block tfconfig.BackendBlock
	// opaque is true if the block may have settings that cannot be seen.
	opaque bool
	// initialized is nil unless init has set up this kind of backend.
	initialized *statelock.Backend
	getenv      func(string) string
	// doubtFix says how to learn what is not written.
	doubtFix string
}

// readBackend returns the directory's own backend, or nil, with a finding, if that cannot be told.
func (e *exam) readBackend(files []string) (b *backend) {
	if len(files) == 0 {
		e.cannotTell(Locking, place{}, whichBackend, e.cli.Dir()+" holds no Terraform configuration", "check the directory of a root module")
		return nil
	}
	u := e.readUnit(e.cli.Dir())
	if u != nil {
		b = e.unitBackend(e.cli.Dir(), u)
	} else {
		b = e.writtenBackend(files)
	}
	e.addRoot(e.cli.Dir(), b, u != nil)
	if b == nil {
		return nil
	}
	switch initialized, err := e.cli.Backend(); {
	case err == nil && initialized.Type() == b.kind:
		b.initialized = initialized
	case err != nil && !errors.Is(err, statelock.ErrNotInitialized):
		e.cannotTell(Locking, b.at(), "which state is in use", e.quote(err.Error()), "")
		return nil
	}
	return b
}

// writtenBackend returns the backend that these files declare, or nil, with a finding.
func (e *exam) writtenBackend(files []string) *backend {
	block, err := tfconfig.ReadBackendBlock(files, e.product == tfmsg.OpenTofu)
	if e.unreadable(err) {
		return nil
	}
	block = cmp.Or(block, &tfconfig.BackendBlock{Type: string(statelock.Local)})
	return &backend{kind: statelock.BackendType(block.Type), block: *block, getenv: e.cli.Getenv, doubtFix: initFix}
}

// unreadable adds a finding if a file that may declare the backend could not be read.
func (e *exam) unreadable(err error) bool {
	if syntax, ok := errors.AsType[*tfconfig.SyntaxError](err); ok {
		e.cannotTell(Locking, place{syntax.File, syntax.Line}, whichBackend, "this file cannot be parsed ("+syntax.Summary+")", "correct it, or read it yourself")
	} else if err != nil {
		e.cannotTell(Locking, place{}, whichBackend, err.Error(), "")
	}
	return err != nil
}

// at returns the place of the first of these arguments that is written, or else of the block.
func (b *backend) at(arguments ...string) place {
	for _, name := range arguments {
		if argument, ok := b.block.Arguments[name]; ok {
			return place{b.block.File, argument.Line}
		}
	}
	return place{b.block.File, b.block.Line}
}

// variables names the environment variable that can supply each argument that the checks read.
var variables = map[string]string{
	"address":          "TF_HTTP_ADDRESS",
	"lock_address":     "TF_HTTP_LOCK_ADDRESS",
	"unlock_address":   "TF_HTTP_UNLOCK_ADDRESS",
	"sse_customer_key": "AWS_SSE_CUSTOMER_KEY",
}

func (b *backend) setting(name string) string {
	value := b.block.Arguments[name].Text
	if b.initialized != nil {
		value = b.initialized.Setting(name)
	}
	return cmp.Or(value, b.getenv(variables[name]))
}

// has reports whether any of these settings has a value other than false.
func (b *backend) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return b.setting(name) != "" && !isFalse(b.setting(name)) })
}

// required are the arguments without which a block must be partial.
var required = map[statelock.BackendType][]string{
	statelock.S3:     {"bucket", "key"},
	statelock.HTTP:   {"address"},
	statelock.Consul: {"path"},
	"oss":            {"bucket"},
}

// doubt returns why init might still supply one of these settings, or "".
func (b *backend) doubt(names ...string) string {
	if b.initialized != nil {
		return ""
	}
	if b.opaque {
		return "its settings are computed"
	}
	for _, name := range names {
		if b.block.Arguments[name].Computed {
			return name + " depends on a variable"
		}
	}
	for _, name := range required[b.kind] {
		if !b.has(name) && !b.block.Arguments[name].Computed {
			return "the backend block is partial (it has no " + name + "), so init supplies the rest"
		}
	}
	return ""
}

func isFalse(text string) bool {
	on, err := strconv.ParseBool(text)
	return err == nil && !on
}

package statelock

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tfsafe/tfsafe/internal/tfconfig"
)

// A BackendType is the label of a backend block.
type BackendType string

// The backends that tfsafe knows. Others work too, without an inspector.
const (
	Local      BackendType = "local"
	HTTP       BackendType = "http"
	S3         BackendType = "s3"
	GCS        BackendType = "gcs"
	Azure      BackendType = "azurerm"
	Postgres   BackendType = "pg"
	Kubernetes BackendType = "kubernetes"
	Consul     BackendType = "consul"
	Remote     BackendType = "remote"
	Cloud      BackendType = "cloud"
)

// DefaultWorkspace is the workspace in use when none is selected.
const DefaultWorkspace = "default"

// ErrNotInitialized means that the directory's backend has not been set up.
var ErrNotInitialized = errors.New("the directory is not initialised; run `terraform init` there")

// ErrNoConfiguration means that a directory has neither Terraform files nor an
// initialised backend, so it points at no state.
var ErrNoConfiguration = errors.New("there is no Terraform configuration here; name a root module's directory, " +
	"which for Terragrunt is under .terragrunt-cache, or name the backend and its settings")

// A Backend is the configuration of a backend, for one workspace. It holds
// credentials, but prints and marshals none.
type Backend struct {
	kind      BackendType
	dir       string
	workspace string
	state     State
	// fmt prints unexported maps, but not what a func captures. So a func keeps the credentials out of logs.
	settings func() map[string]json.RawMessage
	getenv   func(string) string
}

// BackendOptions adjust [ReadBackend] and [NewBackend].
type BackendOptions struct {
	// Workspace overrides TF_WORKSPACE and the workspace selected in the directory.
	Workspace string
	// Getenv reads the environment that Terraform runs in. The default is [os.Getenv].
	Getenv func(string) string
	// Dir is where the relative paths given to [NewBackend] start. The default is
	// the current directory.
	Dir string
}

// ReadBackend reads what `terraform init` recorded in dir. It runs nothing and
// contacts nobody. opts may be nil.
func ReadBackend(dir string, opts *BackendOptions) (*Backend, error) {
	b, err := backendIn(dir, opts)
	if err != nil {
		return nil, err
	}
	dataDir := tfconfig.DataDir(b.dir, b.getenv)
	selected, err := tfconfig.SelectedWorkspace(dataDir)
	if err != nil {
		return nil, err
	}
	if err := b.settleWorkspace(selected); err != nil {
		return nil, err
	}
	if err := b.readRecord(dataDir); err != nil {
		return nil, err
	}
	b.state, err = identify(b)
	if err != nil {
		return nil, fmt.Errorf("identifying the %s state of %s: %w", b.kind, b.dir, err)
	}
	return b, nil
}

func backendIn(dir string, opts *BackendOptions) (b *Backend, err error) {
	opts = cmp.Or(opts, &BackendOptions{})
	b = &Backend{workspace: opts.Workspace, getenv: opts.Getenv}
	if b.getenv == nil {
		b.getenv = os.Getenv
	}
	b.dir, err = filepath.Abs(dir)
	return b, err
}

func (b *Backend) settleWorkspace(selected string) error {
	b.workspace = cmp.Or(b.workspace, b.getenv("TF_WORKSPACE"), selected)
	if b.workspace != url.PathEscape(b.workspace) || strings.Trim(b.workspace, ".") == "" {
		return fmt.Errorf("%q is not a valid workspace name: use letters, digits, - and _", b.workspace)
	}
	return nil
}

func (b *Backend) readRecord(dataDir string) error {
	record, err := tfconfig.ReadBackendRecord(dataDir)
	switch {
	case errors.Is(err, tfconfig.ErrDamagedRecord):
		return fmt.Errorf("%w: %w", err, ErrNotInitialized)
	case err != nil:
		return err
	case record != nil:
		b.kind = BackendType(record.Type)
		b.settings = func() map[string]json.RawMessage { return record.Config }
		return nil
	}
	// With no record from init, the backend is local only if the configuration declares no other.
	module, err := tfconfig.Read(b.dir)
	if err != nil {
		return err
	}
	if module.Empty {
		return fmt.Errorf("%s: %w", b.dir, ErrNoConfiguration)
	}
	if module.DeclaresBackend {
		return fmt.Errorf("%s: %w", b.dir, ErrNotInitialized)
	}
	b.kind = Local
	b.settings = func() map[string]json.RawMessage { return nil }
	return nil
}

// Type returns the kind of backend.
func (b *Backend) Type() BackendType { return b.kind }

// Dir returns the absolute working directory, which relative paths in settings start from.
func (b *Backend) Dir() string { return b.dir }

// Path resolves a file name from a setting as Terraform does: ~/ is the home
// directory, and other relative names start from [Backend.Dir].
func (b *Backend) Path(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		return filepath.Join(cmp.Or(b.getenv("HOME"), b.getenv("USERPROFILE")), rest)
	}
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(b.dir, name)
}

// Workspace returns the workspace that b was read for.
func (b *Backend) Workspace() string { return b.workspace }

// State returns the identity of the state that b points at.
func (b *Backend) State() State { return b.state }

// String returns the state's identity.
func (b *Backend) String() string { return b.state.String() }

// Getenv reads the environment that Terraform runs in.
func (b *Backend) Getenv(name string) string { return b.getenv(name) }

// Setting returns a backend argument as text, or else the first of the named
// environment variables that is set. Dots reach into objects and blocks, as in
// "endpoints.s3". The result may be a secret.
func (b *Backend) Setting(name string, envVars ...string) string {
	var value string
	if raw := b.lookup(name); raw != nil && json.Unmarshal(raw, &value) != nil {
		value = string(raw) // a number or a boolean
	}
	for _, name := range envVars {
		value = cmp.Or(value, b.getenv(name))
	}
	return value
}

// Has reports whether a backend argument is set, even to an empty value.
func (b *Backend) Has(name string) bool {
	raw := b.lookup(name)
	return raw != nil && string(raw) != "null"
}

// Accepts reports whether a backend argument was recorded, even as unset. `terraform init` records
// all that its release has, so for a backend from [ReadBackend] this tells releases apart.
func (b *Backend) Accepts(name string) bool { return b.lookup(name) != nil }

// Enabled is [Backend.Setting] for a boolean. Unset is false.
func (b *Backend) Enabled(name string, envVars ...string) bool {
	enabled, _ := strconv.ParseBool(b.Setting(name, envVars...))
	return enabled
}

// List is [Backend.Setting] for a list of strings.
func (b *Backend) List(name string) []string {
	var values []string
	_ = json.Unmarshal(b.lookup(name), &values) // anything else is no list
	return values
}

// Map is [Backend.Setting] for a map of strings.
func (b *Backend) Map(name string) map[string]string {
	var values map[string]string
	_ = json.Unmarshal(b.lookup(name), &values) // anything else is no map
	return values
}

func (b *Backend) lookup(name string) json.RawMessage {
	first, rest, nested := strings.Cut(name, ".")
	raw := b.settings()[first]
	for nested {
		// Blocks that may repeat are stored as a list of objects.
		var blocks []json.RawMessage
		if json.Unmarshal(raw, &blocks) == nil && len(blocks) > 0 {
			raw = blocks[0]
		}
		var object map[string]json.RawMessage
		if json.Unmarshal(raw, &object) != nil {
			return nil
		}
		first, rest, nested = strings.Cut(rest, ".")
		raw = object[first]
	}
	return raw
}

// ErrLockingOff means that Terraform's lock calls succeed and keep nobody out,
// because of the backend's settings or its server.
var ErrLockingOff = errors.New("state locking is off")

// CheckLocking returns [ErrLockingOff], with the fix, if the backend does not lock.
func (b *Backend) CheckLocking() error {
	var fix string
	switch {
	case b.kind == S3 && !b.Enabled("use_lockfile") && b.Setting("dynamodb_table") == "":
		fix = "set use_lockfile = true, or dynamodb_table before version 1.10"
	case b.kind == HTTP && b.Setting("lock_address", "TF_HTTP_LOCK_ADDRESS") == "":
		fix = "set lock_address and unlock_address"
	case b.kind == Consul && b.Setting("lock") == "false":
		fix = "remove lock = false"
	case b.kind == "oss" && b.Setting("tablestore_table") == "":
		fix = "set tablestore_endpoint and tablestore_table"
	default:
		return nil
	}
	return fmt.Errorf("%w in the %s backend: %s", ErrLockingOff, b.kind, fix)
}

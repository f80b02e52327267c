package statelock

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/tfsafe/tfsafe/internal/lazy"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
)

// NewBackend returns a backend from its settings alone, with no checkout. files and
// settings mean what they would after -backend-config: later files win, and settings win
// over all. They must also include everything in the backend block. A nested block is
// given as an object: "workspaces" is `{name = "app"}`.
//
// A setting that is missing or that the backend does not have is an error, since
// the rest might name another state. It runs nothing and contacts nobody. opts
// may be nil.
func NewBackend(kind BackendType, settings map[string]string, files []string, opts *BackendOptions) (*Backend, error) {
	schema, known := schemas[kind]
	if !known {
		return nil, fmt.Errorf("without a checkout, the backend must be one of %v; for any other, use an initialised directory", slices.Sorted(maps.Keys(schemas)))
	}
	b, err := backendIn(cmp.Or(opts, &BackendOptions{}).Dir, opts)
	if err != nil {
		return nil, err
	}
	if err := b.settleWorkspace(DefaultWorkspace); err != nil {
		return nil, err
	}
	merged := map[string]json.RawMessage{}
	b.kind = kind
	b.settings = func() map[string]json.RawMessage { return merged }

	for _, file := range files {
		if err := schema.addFile(merged, b.Path(file)); err != nil {
			return nil, fmt.Errorf("reading the %s backend's settings: %w", kind, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if err := schema.addText(merged, name, settings[name]); err != nil {
			return nil, fmt.Errorf("reading the %s backend's settings: %w", kind, err)
		}
	}
	err = schema.checkComplete(b)
	if err == nil {
		b.state, err = identify(b)
	}
	if err != nil {
		return nil, fmt.Errorf("identifying the %s state: %w", kind, err)
	}
	return b, nil
}

func (s schema) addFile(merged map[string]json.RawMessage, path string) error {
	settings, err := tfconfig.ReadSettings(path)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if err := s.add(merged, name, settings[name]); err != nil {
			return fmt.Errorf("%s:%d: %w", path, settings[name].Line, err)
		}
	}
	return nil
}

// addText follows Terraform, which takes a value as written unless it is a collection.
func (s schema) addText(merged map[string]json.RawMessage, name, text string) error {
	if !s.isCollection(name) {
		return s.add(merged, name, tfconfig.Setting{Value: cty.StringVal(text)})
	}
	value, ok := tfconfig.ParseConstant(text)
	if !ok {
		return errNotCollection(name)
	}
	return s.add(merged, name, tfconfig.Setting{Value: value})
}

// quotable matches a misspelt name, which an error may repeat, and not a misplaced secret.
var quotable = lazy.MustCompile(`^[a-z][a-z3_.-]{0,40}$`)

func (s schema) add(merged map[string]json.RawMessage, name string, setting tfconfig.Setting) (err error) {
	switch names := strings.Fields(s.required + " " + s.simple + " " + s.collections); {
	case !slices.Contains(names, name) && quotable().MatchString(name):
		return fmt.Errorf("there is no setting %s; the nearest is %s", name, tfconfig.Nearest(name, names))
	case !slices.Contains(names, name):
		return errors.New("something that is not a setting's name stands before an =")
	case setting.Value.IsNull():
	case s.isCollection(name) && setting.Value.Type().IsPrimitiveType():
		return errNotCollection(name)
	case !s.isCollection(name) && !setting.Value.Type().IsPrimitiveType():
		return fmt.Errorf("%s takes a single value", name)
	}
	merged[name], err = setting.JSON()
	return err
}

func errNotCollection(name string) error {
	return fmt.Errorf(`%s takes a list or an object, such as ["a", "b"] or {name = "value"}, with its quotes`, name)
}

func (s schema) isCollection(name string) bool {
	return slices.Contains(strings.Fields(s.collections), name)
}

// checkComplete refuses what `terraform init` would have, or what only a checkout can settle.
func (s schema) checkComplete(b *Backend) error {
	missing := slices.DeleteFunc(strings.Fields(s.required), func(name string) bool { return b.Setting(name) != "" })
	if b.kind == S3 && b.Setting("region", "AWS_REGION", "AWS_DEFAULT_REGION") == "" {
		missing = append(missing, "region")
	}
	switch {
	case len(missing) > 0:
		return fmt.Errorf("give %s too, as in the backend block", strings.Join(missing, " and "))
	case b.kind == HTTP && b.workspace != DefaultWorkspace:
		return errors.New("this backend has no workspaces; name none, and unset TF_WORKSPACE")
	case b.kind == Local && b.workspace == DefaultWorkspace && !filepath.IsAbs(b.Setting("path")):
		return errors.New("without a checkout, path must be absolute")
	case b.kind == Local && b.workspace != DefaultWorkspace && !filepath.IsAbs(b.Setting("workspace_dir")):
		return errors.New("without a checkout, workspace_dir must be absolute")
	}
	return nil
}

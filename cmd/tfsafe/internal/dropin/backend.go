package dropin

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/zclconf/go-cty/cty"

	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/statelock"
)

// A backend is one end of a migration.
type backend struct {
	kind     statelock.BackendType
	settings map[string]json.RawMessage
}

// recordedBackend returns what the last init used, or nil if the next would start from the default local state.
func (l *commandLine) recordedBackend() *tfconfig.BackendRecord {
	if l.switched("reconfigure", false) {
		return nil
	}
	record, _ := tfconfig.ReadBackendRecord(tfconfig.DataDir(l.dir, os.Getenv)) // Terraform reports a damaged one
	return record
}

func (s *command) sourceBackend() backend {
	record := s.line.recordedBackend()
	if record == nil {
		return s.anchored(backend{kind: statelock.Local})
	}
	return s.anchored(backend{statelock.BackendType(record.Type), record.Config})
}

// anchored makes a local backend's paths absolute, so that they hold in any directory.
func (s *command) anchored(b backend) backend {
	if b.kind != statelock.Local {
		return b
	}
	paths := map[string]json.RawMessage{}
	for name, path := range map[string]string{"path": stateFile, "workspace_dir": workspacesDir} {
		_ = json.Unmarshal(b.settings[name], &path) // if it is not set, the usual one stays
		path, _ = filepath.Abs(s.path(path))        // the directory is known to be there
		paths[name] = asJSON(cty.StringVal(path))
	}
	return backend{b.kind, paths}
}

// declaredBackend returns the configuration's backend block, completed by the -backend-config flags.
func (s *command) declaredBackend() (backend, error) {
	files, err := tfconfig.Files(s.line.dir)
	if err != nil {
		return backend{}, err
	}
	block, err := tfconfig.ReadBackendBlock(files, false)
	if block == nil {
		return s.anchored(backend{kind: statelock.Local}), err
	}
	config := tfconfig.BackendConfig{Parse: parseSetting, ReadFile: s.readSettings}
	for _, f := range s.line.flags {
		if f.name == "backend-config" {
			config.Flags = append(config.Flags, f.value)
		}
	}
	values, err := config.Complete(block)
	b := backend{statelock.BackendType(block.Type), map[string]json.RawMessage{}}
	for name, value := range values {
		b.settings[name] = asJSON(value)
	}
	return s.anchored(b), err
}

// Terraform parses only an object or a list, and a Google key is a string that looks like one.
func parseSetting(name, text string) cty.Value {
	value, ok := tfconfig.ParseConstant(text)
	if !ok || value.Type().IsPrimitiveType() || value.IsNull() || name == "credentials" {
		return cty.StringVal(text)
	}
	return value
}

func (s *command) readSettings(name string) (map[string]tfconfig.Setting, error) {
	if err := tfcli.ReadOnce(s.line.dir, name); err != nil {
		return nil, err
	}
	return tfconfig.ReadSettings(s.path(name))
}

func asJSON(value cty.Value) json.RawMessage {
	text, _ := tfconfig.Setting{Value: value}.JSON() // it is a constant
	return text
}

// declareIn makes dir an initialised directory that has only this backend.
func (b backend) declareIn(dir string, mayBeEncrypted bool) error {
	record, recordErr := json.Marshal(map[string]any{"version": 3, "backend": map[string]any{"type": b.kind, "config": b.settings}})
	block := map[string]any{"backend": map[statelock.BackendType]any{b.kind: withoutNulls(b.settings)}}
	if b.kind == statelock.Cloud {
		block = map[string]any{"cloud": withoutNulls(b.settings)}
	}
	if mayBeEncrypted {
		block["encryption"] = struct{}{} // so that it is not read
	}
	config, configErr := json.Marshal(map[string]any{"terraform": block})
	return errors.Join(recordErr, configErr,
		os.MkdirAll(filepath.Join(dir, ".terraform"), 0o700),
		os.WriteFile(filepath.Join(dir, "backend.tf.json"), config, 0o600),
		os.WriteFile(filepath.Join(dir, ".terraform", tfconfig.BackendRecordFile), record, 0o600))
}

func withoutNulls(settings map[string]json.RawMessage) map[string]any {
	set := map[string]any{}
	for name, value := range settings {
		var nested map[string]json.RawMessage
		switch {
		case string(value) == "null":
		case json.Unmarshal(value, &nested) == nil:
			set[name] = withoutNulls(nested)
		default:
			set[name] = value
		}
	}
	return set
}

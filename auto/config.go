package auto

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/settings"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/safeapply"
)

// A Config says what to set up. The zero value is ready to use.
type Config struct {
	// Store is a directory or a URL, such as s3://bucket/prefix: see
	// docs/stores.md. A leading ~ is the home directory. Options.Store wins over it.
	Store string
	// Probes are asked about a lock's holder, after any in Options.Probes.
	Probes Probes
	// Options configure the runner. The store, the probes and the TFSAFE_* settings all see
	// Options.Env, on top of this process's environment.
	Options safeapply.Options
}

// Load returns a copy of given, completed from the TFSAFE_* variables and then
// from the .tfsafe.hcl files that apply to dir. given may be nil.
//
// A field that is set in given stays as it is, except that Policy.Protected is added to. To force a zero value, such as
// Reclaim off, change the result and call [Config.Connect].
func Load(dir string, given *Config) (*Config, error) {
	config := *cmp.Or(given, &Config{})
	err := config.complete(dir, func(s settings.Setting) (*choice, bool) {
		return config.fromVariable(s), s.Field.IsZero(config.target()) || s.Name == settings.Protect
	})
	if err != nil {
		return nil, err
	}
	return &config, checkBackendFiles(dir, config.Options.BackendConfigFiles)
}

// FromFlags is [Load] for a program with its own command line. It reads the files, and
// leaves the TFSAFE_* variables to the program, but for TFSAFE_PROTECT, which no flag overrules.
//
// It calls flag with the name of each setting, such as "lock-timeout". flag returns the
// values given for that flag, and whether the command has such a flag at all. If the
// command has it and no value was given, the setting comes from the files.
func FromFlags(dir string, flag func(name string) (values []string, taken bool)) (*Config, error) {
	config := &Config{}
	err := config.complete(dir, func(s settings.Setting) (*choice, bool) {
		values, taken := flag(s.Flag())
		if len(values) == 0 {
			return nil, taken
		}
		return &choice{values: values, source: "--" + s.Flag()}, taken
	})
	if err != nil {
		return nil, err
	}
	// A command may make several runners, and a named pipe would give its contents only to the first.
	if err := tfcli.ReadOnce(dir, slices.Concat(config.Options.VarFiles, config.Options.BackendConfigFiles)...); err != nil {
		return nil, err
	}
	return config, checkBackendFiles(dir, config.Options.BackendConfigFiles)
}

// A choice is the text of one setting, and where it was written.
type choice struct {
	values []string
	source string
	// inherited is true for a file above the directory.
	inherited bool
}

// complete fills in c. For each setting, first says whether to fill it in, and may supply
// a value that wins over the files.
func (c *Config) complete(dir string, first func(settings.Setting) (chosen *choice, open bool)) error {
	files, err := readFiles(dir)
	if err != nil {
		return err
	}
	turnedOff := map[string]bool{}
	for _, s := range settings.All {
		chosen, open := first(s)
		if open && s.Name == settings.Protect {
			if err := c.protect(s, append([]*choice{chosen, c.fromVariable(s)}, files[s.Name]...)); err != nil {
				return err
			}
			continue
		}
		// Any setting of a probe turns that probe on. So that a switch set to false can overrule a
		// file, the files' settings for that probe are then skipped.
		if chosen == nil && !turnedOff[s.PartOf] {
			chosen = cmp.Or(files[s.Name]...)
		}
		if !open || chosen == nil {
			continue
		}
		if err := c.set(s, chosen); err != nil {
			return err
		}
		turnedOff[s.Name] = s.Field.Kind == settings.Switch && s.Field.IsZero(c.target())
	}
	return nil
}

// protect adds up the lists, since naming one more address must not expose the others.
func (c *Config) protect(s settings.Setting, choices []*choice) error {
	policy := &c.Options.Policy
	expected := policy.Expected
	if expected == nil {
		expected = append([]string{}, policy.Protected...) // a nil would stand for the inherited ones too
	}
	for _, chosen := range choices {
		if chosen == nil {
			continue
		}
		if err := new(Config).set(s, chosen); err != nil {
			return err
		}
		policy.Protected = union(policy.Protected, chosen.values)
		if !chosen.inherited {
			expected = union(expected, chosen.values)
		}
	}
	if len(policy.Protected) > 0 {
		policy.Expected = expected
	}
	return nil
}

// union returns list and then what it lacks of more. It never writes to list, which may be the caller's.
func union(list, more []string) []string {
	list = slices.Clip(list)
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func (c *Config) target() settings.Target {
	return settings.Target{Store: &c.Store, ProbeFields: (*settings.ProbeFields)(&c.Probes), Options: &c.Options}
}

func (c *Config) set(s settings.Setting, chosen *choice) error {
	for _, text := range chosen.values {
		if err := s.Field.Set(c.target(), text); err != nil {
			return &SettingError{Source: chosen.source, Err: err}
		}
	}
	return nil
}

// fromVariable takes each line of the variable as one value.
func (c *Config) fromVariable(s settings.Setting) *choice {
	chosen := &choice{source: settings.Variable(s.Name)}
	text, isSet := c.lookupEnv(chosen.source)
	for value := range strings.Lines(text) {
		value = strings.TrimSpace(value)
		if value != "" {
			chosen.values = append(chosen.values, value)
		}
	}
	if len(chosen.values) > 0 {
		return chosen
	}
	isUnused := s.Name == "store" && c.Options.Store != nil
	if isSet && s.Guard && !isUnused {
		chosen.values = []string{""} // to be refused
		return chosen
	}
	return nil
}

func (c *Config) lookupEnv(name string) (string, bool) {
	if value, ok := c.Options.Env[name]; ok {
		return value, true
	}
	return os.LookupEnv(name)
}

func (c *Config) getenv(name string) string {
	value, _ := c.lookupEnv(name)
	return value
}

// A SettingError reports a setting that cannot be used. Its text holds no secret.
type SettingError struct {
	// Source is a file and line, a variable, a flag, or what was being set up.
	Source string
	Err    error
	// Suggested is the setting that Err's text recommends, if any, such as "probe_command" or "probe_github=false".
	Suggested string
}

func settingErrorf(source, format string, args ...any) error {
	return &SettingError{Source: source, Err: fmt.Errorf(format, args...)}
}

func (e *SettingError) Error() string {
	if _, ok := errors.AsType[settings.Complaint](e.Err); ok {
		return plain.Line(e.Source + " " + e.Err.Error())
	}
	return plain.Line(e.Source + ": " + e.Err.Error())
}

// Unwrap returns Err.
func (e *SettingError) Unwrap() error { return e.Err }

// Category returns [safeapply.CategoryInvalid].
func (e *SettingError) Category() safeapply.Category { return safeapply.CategoryInvalid }

package auto

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/tfsafe/tfsafe/internal/settings"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
)

const fileName = tfconfig.SettingsFile

// otherFlags are flags that are no settings, and that someone may try in a file.
var otherFlags = map[settings.Reason]string{
	settings.ChoosesState: "dir",
	settings.NamesProgram: "verifier",
	settings.OneCommand: `auto_approve destroy refresh_only replace target out attest by reason for record hold manual
		store_unreachable dry_run detach upgrade reconfigure show_sensitive`,
}

func whyNotInFiles(name string) settings.Reason {
	for _, s := range settings.All {
		if s.Name == name {
			return s.NotInFiles
		}
	}
	for reason, names := range otherFlags {
		if slices.Contains(strings.Fields(names), name) {
			return reason
		}
	}
	return ""
}

// readFiles returns each setting's choices in the files that apply to dir, nearest first.
func readFiles(dir string) (map[string][]*choice, error) {
	dir, err := tfconfig.RealDir(dir)
	if err != nil {
		return nil, err
	}
	paths, err := tfconfig.SettingsFiles(dir)
	if err != nil {
		return nil, fileError(err)
	}
	all := map[string][]*choice{}
	for _, path := range paths {
		choices, err := readFile(path)
		if err != nil {
			return nil, err
		}
		for name, chosen := range choices {
			chosen.inherited = filepath.Dir(path) != dir
			all[name] = append(all[name], chosen)
		}
	}
	return all, nil
}

// fileError makes a [*SettingError] of a fault that the user can mend by editing a file.
func fileError(err error) error {
	if syntax, ok := errors.AsType[*tfconfig.SyntaxError](err); ok {
		place := fmt.Sprintf("%s:%d", syntax.File, syntax.Line)
		return settingErrorf(place, `%s (the file is UTF-8 text, with lines such as store = "s3://bucket/prefix")`, syntax.Summary)
	}
	if _, ok := errors.AsType[*tfconfig.SkippedError](err); ok {
		return &SettingError{Source: "reading settings", Err: err}
	}
	return fmt.Errorf("reading settings: %w", err)
}

// readFile checks every setting, so that any command reports a mistake in the file.
func readFile(path string) (map[string]*choice, error) {
	attributes, err := tfconfig.ReadSettings(path)
	if err != nil {
		return nil, fileError(err)
	}
	if root, ok := attributes[tfconfig.RootSetting]; ok && root.Value.Type() != cty.Bool {
		return nil, settingErrorf(fmt.Sprintf("%s:%d", path, root.Line), "root must be true or false, without quotes")
	}
	delete(attributes, tfconfig.RootSetting)
	choices := map[string]*choice{}
	byLine := func(a, b string) int { return cmp.Compare(attributes[a].Line, attributes[b].Line) }
	for _, name := range slices.SortedFunc(maps.Keys(attributes), byLine) {
		place := fmt.Sprintf("%s:%d", path, attributes[name].Line)
		s, err := settingForFile(name)
		if err != nil {
			return nil, &SettingError{Source: place, Err: err}
		}
		chosen := &choice{source: place + ": " + name}
		chosen.values, err = textsOf(attributes[name].Value, s.Field.Kind)
		if err == nil && name == "store" {
			chosen.values[0], err = anchor(chosen.values[0], filepath.Dir(path))
		}
		if err != nil {
			return nil, &SettingError{Source: chosen.source, Err: err}
		}
		if err := new(Config).set(s, chosen); err != nil {
			return nil, err
		}
		choices[name] = chosen
	}
	return choices, nil
}

// checkBackendFiles stops a file that would crash or hang both us and Terraform.
func checkBackendFiles(dir string, files []string) error {
	for _, path := range files {
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		if err := tfconfig.CheckLimits(path); err != nil {
			return &SettingError{Source: "the backend's settings", Err: err}
		}
	}
	return nil
}

func settingForFile(name string) (settings.Setting, error) {
	asVariable := strings.TrimPrefix(strings.ToLower(strings.ReplaceAll(name, "-", "_")), "tfsafe_")
	if reason := whyNotInFiles(asVariable); reason != "" {
		return settings.Setting{}, fmt.Errorf("%s %s, so it cannot be in this file; give it to the command or program that needs it", name, reason)
	}
	names := []string{tfconfig.RootSetting}
	for _, s := range settings.All {
		if s.Name == name {
			return s, nil
		}
		if s.NotInFiles == "" {
			names = append(names, s.Name)
		}
	}
	nearest := tfconfig.Nearest(fmt.Sprintf("%.60s", asVariable), names)
	return settings.Setting{}, fmt.Errorf("there is no setting %.60s; the nearest is %s", name, nearest)
}

// textsOf spells a value as flags would.
func textsOf(value cty.Value, kind settings.Kind) (texts []string, err error) {
	items := []cty.Value{value}
	if kind.Repeatable() && value.Type().IsTupleType() && !value.IsNull() {
		items = value.AsValueSlice()
	}
	for _, item := range items {
		text, err := convert.Convert(item, cty.String)
		switch {
		case item.IsNull():
			return nil, settings.Complaint("is null; give it a value, or leave it out")
		case err != nil && kind.Repeatable():
			return nil, settings.Complaint(`takes a list of strings, such as ["a", "b"]`)
		case err != nil:
			return nil, settings.Complaint("takes a single value")
		}
		texts = append(texts, text.AsString())
	}
	return texts, nil
}

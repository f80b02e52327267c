package auto

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/tfsafe/tfsafe/internal/settings"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
)

const fileName = ".tfsafe.hcl"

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

// readFiles returns the nearest choice for each setting, in the files from dir up
// to the top of its repository. Outside a repository only dir's own file counts,
// since whatever is above may be anybody's.
func readFiles(dir string) (map[string]*choice, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	// Every path to a directory must find the same files, so links are resolved. That fails if
	// a pull request deleted the directory, but its parents' files still apply.
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	top, inRepository := tfconfig.Checkout(dir)
	nearest := map[string]*choice{}
	for ; ; dir = filepath.Dir(dir) {
		choices, err := readFile(filepath.Join(dir, fileName))
		if err != nil {
			return nil, err
		}
		for name, chosen := range choices {
			nearest[name] = cmp.Or(nearest[name], chosen)
		}
		if dir == top || !inRepository {
			return nearest, nil
		}
	}
}

// readFile checks every setting, so that any command reports a mistake in the file.
func readFile(path string) (map[string]*choice, error) {
	// Lstat, so that a broken link is an error and not a missing file.
	if _, err := os.Lstat(path); errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	attributes, err := tfconfig.ReadSettings(path)
	if syntax, ok := errors.AsType[*tfconfig.SyntaxError](err); ok {
		place := fmt.Sprintf("%s:%d", path, syntax.Line)
		return nil, settingErrorf(place, `%s (the file is UTF-8 text, with lines such as store = "s3://bucket/prefix")`, syntax.Summary)
	}
	if err != nil {
		return nil, fmt.Errorf("reading settings: %w", err)
	}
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

func settingForFile(name string) (settings.Setting, error) {
	asVariable := strings.TrimPrefix(strings.ToLower(strings.ReplaceAll(name, "-", "_")), "tfsafe_")
	if reason := whyNotInFiles(asVariable); reason != "" {
		return settings.Setting{}, fmt.Errorf("%s %s, so it cannot be in this file; give it to the command or program that needs it", name, reason)
	}
	var names []string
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

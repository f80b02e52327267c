package settings

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/safeapply"
)

// A Field is where a setting's value goes, and how it is read.
type Field struct {
	Kind Kind
	// IsZero reports whether the field is unset or, for a [Switch], off.
	IsZero func(Target) bool
	set    func(Target, string) error
}

// A Kind is the form of a setting's value.
type Kind int

// The kinds.
const (
	Text Kind = iota
	Switch
	Count
	Duration
	List
	CommaList // a list that also takes several values in one
)

// Repeatable reports whether a setting of this kind takes several values.
func (k Kind) Repeatable() bool { return k == List || k == CommaList }

// A Complaint ends a sentence that starts with a setting's name.
type Complaint string //nolint:errname // it is half of a sentence

func (c Complaint) Error() string { return string(c) }

// Set adds one value to a list, or replaces any other field.
func (f Field) Set(t Target, text string) error {
	if strings.TrimSpace(text) == "" {
		return Complaint("is empty; give it a value, or leave it out")
	}
	return f.set(t, text)
}

func single[T comparable](kind Kind, parse func(string) (T, error), at func(Target) *T) Field {
	var zero T
	return Field{
		Kind:   kind,
		IsZero: func(t Target) bool { return *at(t) == zero },
		set: func(t Target, text string) (err error) {
			*at(t), err = parse(text)
			return err
		},
	}
}

func list[T any](parse func(string) (T, error), at func(Target) *[]T) Field {
	return Field{
		Kind:   List,
		IsZero: func(t Target) bool { return *at(t) == nil },
		set: func(t Target, text string) error {
			item, err := parse(text)
			if err != nil {
				return err
			}
			*at(t) = append(slices.Clip(*at(t)), item)
			return nil
		},
	}
}

func text[T ~string](at func(Target) *T) Field { return single(Text, parseText[T], at) }

func texts(at func(Target) *[]string) Field { return list(parseText[string], at) }

func boolean(at func(Target) *bool) Field { return single(Switch, parseBool, at) }

func commaList(at func(Target) *[]string) Field {
	return Field{
		Kind:   CommaList,
		IsZero: func(t Target) bool { return *at(t) == nil },
		set: func(t Target, text string) error {
			*at(t) = slices.Concat(*at(t), strings.Split(text, ","))
			return nil
		},
	}
}

var variables = Field{
	Kind:   List,
	IsZero: func(t Target) bool { return t.Vars == nil },
	set: func(t Target, text string) error {
		name, value, ok := strings.Cut(text, "=")
		if !ok || name == "" {
			return Complaint("takes NAME=VALUE")
		}
		put(&t.Vars, name, value)
		return nil
	},
}

// backendConfig takes NAME=VALUE, or the name of a file. Pairs from one source and files
// from another could combine to name the wrong state, so both are one field.
var backendConfig = Field{
	Kind:   List,
	IsZero: func(t Target) bool { return len(t.BackendConfig)+len(t.BackendConfigFiles) == 0 },
	set: func(t Target, text string) error {
		if name, value, isPair := strings.Cut(text, "="); isPair {
			put(&t.BackendConfig, name, value)
		} else {
			t.BackendConfigFiles = append(slices.Clip(t.BackendConfigFiles), text)
		}
		return nil
	},
}

func put(pairs *map[string]string, name, value string) {
	if len(*pairs) == 0 { // an empty one may be the caller's
		*pairs = map[string]string{}
	}
	(*pairs)[name] = value
}

func parseText[T ~string](text string) (T, error) { return T(text), nil }

func parseSaveState(text string) (safeapply.SaveState, error) {
	when := safeapply.SaveState(text)
	if !slices.Contains([]safeapply.SaveState{safeapply.SaveAuto, safeapply.SaveEach, safeapply.SaveTerraform}, when) {
		return "", Complaint("must be auto, each or terraform")
	}
	return when, nil
}

func parseBool(text string) (bool, error) {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, Complaint("must be true or false")
	}
	return on, nil
}

func parseCount(text string) (int, error) {
	count, err := strconv.ParseUint(text, 0, 31)
	if err != nil {
		return 0, Complaint("must be a whole number")
	}
	return int(count), nil
}

// parseLimit is for a count whose zero is a limit too.
func parseLimit(text string) (*int, error) {
	count, err := parseCount(text)
	return &count, err
}

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, Complaint(`must be a duration such as "90s", "45m" or "1h30m"`)
	}
	return d, nil
}

// parsePositive is for a duration whose zero the runner would take for no limit at all.
func parsePositive(text string) (time.Duration, error) {
	d, err := parseDuration(text)
	if err == nil && d == 0 {
		return 0, Complaint("must be above zero")
	}
	return d, err
}

// parseWait is for a duration whose zero means no waiting.
func parseWait(text string) (time.Duration, error) {
	d, err := parseDuration(text)
	if err == nil && d == 0 {
		return safeapply.NoWait, nil
	}
	return d, err
}

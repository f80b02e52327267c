package main

import (
	"errors"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/tfsafe/tfsafe/auto"
	"github.com/tfsafe/tfsafe/cmd/tfsafe/internal/advice"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/settings"
	"github.com/tfsafe/tfsafe/safeapply"
)

// A flagGroup is flags that several commands share, and what they do to the options.
type flagGroup interface {
	register(*pflag.FlagSet)
	apply(*auto.Wiring) error
}

func registerAll(flags *pflag.FlagSet, groups ...flagGroup) []flagGroup {
	for _, group := range groups {
		group.register(flags)
	}
	return groups
}

// A duration is a flag that is never negative, and knows whether it was given.
type duration struct {
	value time.Duration
	given bool
}

func (d *duration) Type() string { return "duration" }

func (d *duration) String() string {
	switch {
	case d.given:
		return d.value.String() // exact, since it is read again
	case d.value == 0:
		return "" // help shows no default
	}
	return plain.Duration(d.value)
}

func (d *duration) Set(text string) error {
	value, err := time.ParseDuration(text)
	if err != nil || value < 0 {
		return errors.New("not a duration of zero or more")
	}
	d.value = value
	d.given = true
	return nil
}

// aboveZero refuses a zero that the library would take for no value at all.
func aboveZero(flag string, d duration) error {
	if d.given && d.value == 0 {
		return usagef("%s must be above zero", flag)
	}
	return nil
}

// addSettings adds a flag for each setting in these groups.
func addSettings(flags *pflag.FlagSet, groups ...settings.Group) {
	for _, s := range settings.All {
		if !slices.Contains(groups, s.Group) {
			continue
		}
		switch s.Field.Kind {
		case settings.Text:
			flags.String(s.Flag(), "", s.Help)
		case settings.Switch:
			flags.Bool(s.Flag(), false, s.Help)
		case settings.Count:
			flags.Uint(s.Flag(), 0, s.Help)
		case settings.Duration:
			flags.Var(&duration{}, s.Flag(), s.Help)
		case settings.List:
			flags.StringArray(s.Flag(), nil, s.Help)
		case settings.CommaList:
			flags.StringSlice(s.Flag(), nil, s.Help)
		}
	}
}

// addApplySettings adds the settings that plan, apply and run share.
func addApplySettings(flags *pflag.FlagSet) {
	addSettings(flags, settings.Terraform, settings.Planning, settings.Lock, settings.Change, settings.Policy, settings.Probe)
}

// addStateSettings adds the settings that name a state, for a command that can do without a checkout.
func addStateSettings(flags *pflag.FlagSet) { addSettings(flags, settings.Terraform, settings.Backend) }

type planFlags struct {
	safeapply.PlanOptions
	summary bool
}

func (f *planFlags) register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.Targets, "target", nil, "plan only this `address` (repeatable)")
	flags.StringArrayVar(&f.Replace, "replace", nil, "replace this `address` (repeatable)")
	flags.BoolVar(&f.Destroy, "destroy", false, "plan to destroy everything")
	flags.BoolVar(&f.RefreshOnly, "refresh-only", false, "plan only to record what changed outside Terraform")
	flags.BoolVar(&f.CreateWorkspace, "create-workspace", false, "create the workspace if it does not exist")
	flags.BoolVar(&f.summary, "summary", false, "skip the full diff")
}

func (f *planFlags) apply(w *auto.Wiring) error {
	if f.Destroy && f.RefreshOnly {
		return usagef("choose one of --destroy and --refresh-only")
	}
	w.Options.ShowDiff = !f.summary
	return nil
}

// advise adds the flags that help with a missing workspace.
func (f *planFlags) advise(err error) error {
	switch {
	case !errors.Is(err, safeapply.ErrNoWorkspace):
		return err
	case len(f.After) > 0:
		return advice.With(err, "`tfsafe plan --after DIR:WORKSPACE`, or `--create-workspace`")
	}
	return advice.With(err, "`--create-workspace`, if it is meant to be new")
}

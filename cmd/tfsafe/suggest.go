package main

import (
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tfsafe/tfsafe/internal/plain"
)

// databaseURL matches the only kind of store whose name can hold a password.
var databaseURL = regexp.MustCompile(`^postgres(ql)?://`)

// command returns a tfsafe command line that points where this one did.
func (a *app) command(words string) string { return "tfsafe " + words + a.pointers() }

// pointers returns the flags that say which state and store this command is about.
func (a *app) pointers() string {
	return a.repeat(func(flag string) bool { return slices.Contains([]string{"dir", "workspace", "binary", "store"}, flag) })
}

// repeat writes some of the flags that were typed, for a shell. Variables need no repeating.
func (a *app) repeat(wanted func(flag string) bool) string {
	var text strings.Builder
	for _, flag := range a.typed {
		if !wanted(flag.Name) {
			continue
		}
		for _, value := range valuesOf(flag) {
			text.WriteString(" --" + flag.Name + shellValue(flag, value))
		}
	}
	return text.String()
}

func shellValue(flag *pflag.Flag, value string) string {
	switch {
	case value == flag.NoOptDefVal:
		return ""
	case flag.NoOptDefVal != "":
		return "=" + value
	case databaseURL.MatchString(value):
		return ` "$STORE_URL"`
	}
	return " " + plain.Word(value)
}

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tfsafe/tfsafe/cmd/tfsafe/internal/inspectors"
	"github.com/tfsafe/tfsafe/cmd/tfsafe/internal/stores"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// app is what every command shares: the common flags and the standard streams.
type app struct {
	dir, binary, store, workspace string
	json                          bool

	stdin          io.Reader
	stdout, stderr io.Writer
	// started is true once the command line has been accepted.
	started bool
	// printed is true once stdout has its JSON document, or its last line.
	printed bool
	closers []func()
}

func (a *app) register(flags *pflag.FlagSet) {
	flags.StringVar(&a.dir, "dir", ".", "the Terraform configuration's `directory`")
	flags.StringVar(&a.binary, "binary", "", "the `program` to run (default terraform, or else tofu)")
	flags.StringVar(&a.store, "store", "", "`where` to keep records: a path, s3://BUCKET/PREFIX or postgres://... (default: your state directory)")
	flags.StringVar(&a.workspace, "workspace", "", "the workspace's `name` (default TF_WORKSPACE, or the selected one)")
	flags.BoolVar(&a.json, "json", false, "print JSON")
}

func (a *app) close() {
	for _, closer := range slices.Backward(a.closers) {
		closer()
	}
}

func (a *app) openStore(ctx context.Context) (store.Store, error) {
	s, closeStore, err := stores.Open(ctx, a.store)
	if err == nil {
		a.closers = append(a.closers, closeStore)
	}
	return s, err
}

func (a *app) backend() (*statelock.Backend, error) {
	return statelock.ReadBackend(a.dir, &statelock.BackendOptions{Workspace: a.workspace})
}

// options returns what the common flags and these groups ask for. Progress goes to stderr.
func (a *app) options(ctx context.Context, groups ...flagGroup) (opts *safeapply.Options, err error) {
	opts = &safeapply.Options{Binary: a.binary, Workspace: a.workspace, Inspector: inspectors.Open, Output: a.stderr}
	for _, group := range groups {
		if err := group.apply(ctx, opts); err != nil {
			return nil, err
		}
	}
	// Left nil, the library warns when the default will not last.
	if a.store != "" {
		opts.Store, err = a.openStore(ctx)
	}
	return opts, err
}

func (a *app) runner(ctx context.Context, groups ...flagGroup) (*safeapply.Runner, error) {
	opts, err := a.options(ctx, groups...)
	if err != nil {
		return nil, err
	}
	return safeapply.New(a.dir, opts)
}

// print writes a command's answer: document with --json, and otherwise what text writes.
func (a *app) print(document any, text func(w io.Writer)) error {
	if a.printed = true; !a.json {
		text(a.stdout)
		return nil
	}
	encoder := json.NewEncoder(a.stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}

// line prints one line, which the text in args can neither break nor colour.
func line(w io.Writer, format string, args ...any) {
	for i, arg := range args {
		switch arg.(type) {
		case int, int64, bool:
		default:
			args[i] = plain.Line(fmt.Sprint(arg))
		}
	}
	fmt.Fprintf(w, format+"\n", args...)
}

// command returns a tfsafe command line that points where this one did.
func (a *app) command(words string) string {
	text := "tfsafe " + words
	for _, flag := range []struct{ name, value string }{{"dir", a.dir}, {"workspace", a.workspace}, {"binary", a.binary}, {"store", a.store}} {
		switch {
		case flag.value == "" || flag.value == "." || flag.value == environmentValue(flag.name):
		case flag.name == "store" && isDatabaseURL(flag.value):
			text += " --store URL" // it may hold a password
		default:
			text += " --" + flag.name + " " + plain.Word(flag.value)
		}
	}
	return text
}

func isDatabaseURL(spec string) bool { return strings.HasPrefix(strings.ToLower(spec), "postgres") }

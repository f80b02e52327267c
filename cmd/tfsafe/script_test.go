package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/httpbackend"
)

// TestScripts runs testdata/script. Each script has a store, and in backend.tf
// an http backend, of its own.
func TestScripts(t *testing.T) {
	t.Parallel()
	binary := testlab.Binary(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			backend := httpbackend.Start()
			env.Defer(backend.Close)
			env.Values[backendKey{}] = backend
			env.Vars = append(os.Environ(), env.Vars...)
			env.Setenv("TFSAFE_BINARY", binary)
			if _, err := os.Stat(env.WorkDir + "/.tfsafe.hcl"); err != nil { // a script with that file names its own store
				env.Setenv("TFSAFE_STORE", env.WorkDir+"/store")
			}
			return os.WriteFile(env.WorkDir+"/backend.tf", []byte(backend.Block()), 0o600)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": scriptExits, "json": scriptJSON, "keep": scriptKeep, "backend": scriptBackend,
		},
	})
}

type backendKey struct{}

// exits CODE PROGRAM ARG... runs a program that must exit with CODE. With
// --json, stdout must be JSON in the form that its command promises.
func scriptExits(ts *testscript.TestScript, _ bool, args []string) {
	var code int
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	if ts.Check(err); strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
	if !slices.Contains(args, "--json") {
		return
	}
	documents := []string{ts.ReadFile("stdout")}
	if slices.Contains([]string{"plan", "apply", "run"}, args[2]) {
		documents = strings.Split(strings.TrimSuffix(documents[0], "\n"), "\n")
	}
	for _, document := range documents {
		if !json.Valid([]byte(document)) {
			ts.Fatalf("not JSON: %q", document)
		}
	}
	if code != exitDone && code != exitChanges {
		scriptJSON(ts, false, []string{"type=error", "error.exit_code=" + args[0], "error.message=.+"})
	}
}

// json PATH=PATTERN... matches whole fields of the last JSON document on stdout.
func scriptJSON(ts *testscript.TestScript, _ bool, args []string) {
	for _, arg := range args {
		path, pattern, _ := strings.Cut(arg, "=")
		if got := jsonField(ts, path); !regexp.MustCompile("^(" + pattern + ")$").MatchString(got) {
			ts.Fatalf("%s is %s, want %s", path, got, pattern)
		}
	}
}

// keep NAME PATH puts such a field in a variable.
func scriptKeep(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], jsonField(ts, args[1]))
}

// jsonField returns a string as it is, and any other value as JSON. A list has a length.
func jsonField(ts *testscript.TestScript, path string) string {
	var value json.RawMessage
	for decoder := json.NewDecoder(strings.NewReader(ts.ReadFile("stdout"))); decoder.More(); {
		ts.Check(decoder.Decode(&value))
	}
	for name := range strings.SplitSeq(path, ".") {
		members := map[string]json.RawMessage{}
		if list := []json.RawMessage(nil); json.Unmarshal(value, &list) == nil && list != nil {
			members["length"] = fmt.Append(nil, len(list))
			for i, item := range list {
				members[strconv.Itoa(i)] = item
			}
		} else {
			ts.Check(json.Unmarshal(value, &members))
		}
		if value = members[name]; value == nil {
			ts.Fatalf("there is no %s", path)
		}
	}
	text := string(value)
	_ = json.Unmarshal(value, &text) // leaves other kinds of value alone
	return text
}

// backend lock FILE sets the lock record. backend refuse METHOD STATUS fails such requests.
func scriptBackend(ts *testscript.TestScript, _ bool, args []string) {
	backend := ts.Value(backendKey{}).(*httpbackend.Server)
	switch args[0] {
	case "lock":
		backend.SetLock([]byte(ts.ReadFile(args[1])))
	case "refuse":
		status, err := strconv.Atoi(args[2])
		ts.Check(err)
		backend.Refuse(args[1], status)
	default:
		ts.Fatalf("unknown backend command %s", args[0])
	}
}

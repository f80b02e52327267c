package changelock_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/statelock"
)

func TestRules(t *testing.T) {
	for _, test := range []struct {
		rules, dir, workspace string
		want                  changelock.Policy
	}{
		{"", "envs/prod", "default", changelock.Strict},
		{"apply", "envs/prod", "default", changelock.Apply},
		{"envs/*=apply", "envs/prod", "default", changelock.Apply},
		{"./envs/=apply", "envs/prod/db", "default", changelock.Apply},
		{"envs/prod=apply", "envs/production", "default", changelock.Strict},
		{"prod=apply", "envs/prod", "default", changelock.Strict},
		{"**/prod=apply", "a/b/prod/db", "default", changelock.Apply},
		{"**/prod=apply", "prod", "default", changelock.Apply},
		{".=apply", ".", "default", changelock.Apply},
		{".=apply", "envs", "default", changelock.Strict},
		{"*:dev-*=apply", ".", "dev-7", changelock.Apply},
		{":dev=apply", "envs", "prod", changelock.Strict},
		{"region=eu=apply", "region=eu", "default", changelock.Apply},
		{"envs=apply envs/prod=strict", "envs/prod", "default", changelock.Strict},
		{"envs=apply none", "envs/prod", "default", changelock.Apply},
	} {
		t.Run(test.rules+" for "+test.dir, func(t *testing.T) {
			r, opts := newRepo(t), &changelock.Options{}
			for text := range strings.FieldsSeq(test.rules) {
				rule, err := changelock.ParseRule(text)
				r.must(err)
				opts.Rules = append(opts.Rules, rule)
			}
			locks, err := changelock.New(r.store, opts)
			r.must(err)
			applied := target(test.dir)
			applied.State.Workspace = test.workspace
			r.must(locks.Applied(t.Context(), "1", applied))
			if held, _ := locks.List(t.Context()); len(held) != 1 || held[0].Policy != test.want {
				t.Errorf("got %+v, want policy %s", held, test.want)
			}
		})
	}
}

func TestBadRulesNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":               "use strict, apply, merge or none",
		"envs=loose":     `"loose" is not a change policy`,
		"envs/[=none":    "syntax error in pattern",
		"envs:[=none":    "syntax error in pattern",
		"/srv/envs=none": "top of the git checkout",
		"../envs=none":   "top of the git checkout",
		`envs\prod=none`: "use / between",
	} {
		if _, err := changelock.ParseRule(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	if _, err := changelock.New(&memory{}, &changelock.Options{Default: "loose"}); err == nil {
		t.Error("New accepted an unknown policy")
	}
}

func TestCheckoutsAgreeOnATarget(t *testing.T) {
	r := newRepo(t)
	checkOut := func(makeGit func(string) error) changelock.Target {
		top := t.TempDir()
		dataDir := filepath.Join(top, "envs", "prod", ".terraform")
		r.must(os.MkdirAll(dataDir, 0o700))
		r.must(makeGit(filepath.Join(top, ".git")))
		r.must(os.WriteFile(filepath.Join(dataDir, "terraform.tfstate"), []byte(`{"backend":{"type":"s3","config":{"bucket":"b","key":"k"}}}`), 0o600))
		b, err := statelock.ReadBackend(filepath.Dir(dataDir), nil)
		r.must(err)
		return changelock.TargetOf(b)
	}
	clone := checkOut(func(path string) error { return os.Mkdir(path, 0o700) })
	worktree := checkOut(func(path string) error { return os.WriteFile(path, []byte("gitdir: elsewhere"), 0o600) })
	if clone != worktree || clone.Dir != "envs/prod" {
		t.Fatalf("got %#v and %#v", clone, worktree)
	}

	r.must(r.Applied(t.Context(), "1", clone))
	worktree.Dir = "renamed"
	r.want(r.Check(t.Context(), "2", worktree), changelock.ErrHeld)
}

func TestMovingToTheCloudBlockKeepsTheTarget(t *testing.T) {
	r := newRepo(t)
	on := func(backend statelock.BackendType) changelock.Target {
		return changelock.Target{State: statelock.State{Backend: backend, Location: "acme/prod"}}
	}
	r.must(r.Applied(t.Context(), "1", on(statelock.Remote)))
	r.want(r.Check(t.Context(), "2", on(statelock.Cloud)), changelock.ErrHeld)
	r.must(r.Check(t.Context(), "2", on(statelock.S3)))
}

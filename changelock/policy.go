package changelock

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// A Policy says when a change locks a target.
type Policy string

// The policies. The package documentation compares them.
const (
	Strict Policy = "strict"
	Apply  Policy = "apply"
	Merge  Policy = "merge"
	None   Policy = "none"
)

func (p Policy) check() error {
	if !slices.Contains([]Policy{Strict, Apply, Merge, None}, p) {
		return fmt.Errorf("%.40q is not a change policy: use strict, apply, merge or none", string(p))
	}
	return nil
}

// A Rule sets the policy of the targets that it matches. One with neither
// pattern replaces [Options.Default].
type Rule struct {
	// Dir is a [path.Match] pattern for [Target.Dir] or any directory above it.
	// The segment "**" stands for any number of directories. Empty matches all.
	Dir string
	// Workspace is a [path.Match] pattern. Empty matches all.
	Workspace string
	Policy    Policy
}

// ParseRule parses "[PATTERN[:WORKSPACE]=]POLICY", as in "envs/*:dev=none".
func ParseRule(text string) (Rule, error) {
	var scope string
	policy := text
	if i := strings.LastIndex(text, "="); i >= 0 {
		scope, policy = text[:i], text[i+1:]
	}
	dir, workspace, _ := strings.Cut(scope, ":")
	rule := Rule{Dir: strings.TrimSpace(dir), Workspace: strings.TrimSpace(workspace), Policy: Policy(strings.TrimSpace(policy))}
	if err := rule.check(); err != nil {
		return Rule{}, err
	}
	return rule, nil
}

func (r Rule) check() error {
	if path.IsAbs(r.Dir) || strings.Contains(r.Dir, `\`) || slices.Contains(segments(r.Dir), "..") {
		return fmt.Errorf("the pattern %.80q can match nothing: start from the top of the git checkout, and use / between directories", r.Dir)
	}
	for _, pattern := range append(segments(r.Dir), r.Workspace) {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("%.80q in a change policy: %w", pattern, err)
		}
	}
	return r.Policy.check()
}

func (r Rule) matches(t Target) bool {
	return (r.Workspace == "" || match(r.Workspace, t.State.Workspace)) && covers(segments(r.Dir), segments(t.Dir))
}

// covers reports whether pattern matches dir or a directory above it.
func covers(pattern, dir []string) bool {
	switch {
	case len(pattern) == 0:
		return true
	case pattern[0] == "**":
		return covers(pattern[1:], dir) || len(dir) > 0 && covers(pattern, dir[1:])
	}
	return len(dir) > 0 && match(pattern[0], dir[0]) && covers(pattern[1:], dir[1:])
}

func match(pattern, name string) bool {
	matched, _ := path.Match(pattern, name) // Rule.check has accepted the pattern
	return matched
}

// segments splits a path. The top directory is the one segment ".", so that a
// rule for it does not cover the whole checkout.
func segments(dir string) []string {
	if dir == "" {
		return nil
	}
	return strings.Split(path.Clean(dir), "/")
}

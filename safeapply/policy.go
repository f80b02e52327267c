package safeapply

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/git"
	"github.com/tfsafe/tfsafe/internal/manifest"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfstate"
)

// A Policy limits which plans are applied. The zero value allows all. A plan
// carries the policy that it was made under, and its apply must meet both.
//
// It reads the plan's manifest, so it guards against mistakes, not against
// someone who can rewrite both files.
type Policy struct {
	// MaxAge is how old a plan may be when its apply starts.
	MaxAge time.Duration
	// ExpectDigest is the SHA-256 of the only plan file that may be applied.
	ExpectDigest string
	// ExpectCommit is the only commit that a plan may have been made from, with
	// nothing uncommitted: its ID, or at least the first 7 digits.
	ExpectCommit string
	// MaxDestroy limits deletions and replacements together. Use new(0) to allow none.
	MaxDestroy *int
	// Protected lists addresses that may not be deleted, replaced, forgotten or
	// moved out of protection. An address covers its instances and what is
	// inside it, and * stands for any text. An action block that is listed may not be invoked.
	Protected []string
	// Expected are those of Protected that this root module must have, in its state or its
	// configuration. A plan that destroys is refused while one is in neither, since it may
	// be mistyped. If it is nil, every exact address counts.
	Expected []string
	// RefuseRecreate refuses to create again what was deleted outside Terraform.
	RefuseRecreate bool
}

func (p *Policy) validate() error {
	switch {
	case p.MaxAge < 0, p.MaxDestroy != nil && *p.MaxDestroy < 0:
		return errors.New("safeapply: a policy's limits cannot be negative")
	case slices.ContainsFunc(p.Protected, func(address string) bool { return strings.TrimSpace(address) == "" }):
		return errors.New("safeapply: a protected address is empty")
	}
	return nil
}

func (p *Policy) check(m *manifest.Manifest) error {
	if err := cmp.Or(p.checkAge(m), checkCommit(m.Source, p.ExpectCommit)); err != nil {
		return err
	}
	expected := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(p.ExpectDigest)), "sha256:")
	switch {
	case p.ExpectDigest != "" && expected != m.Digest:
		return refusePlan(ErrUnexpectedDigest, "its digest is %s, not %q; apply the plan that was reviewed", m.Digest, expected)
	case p.MaxDestroy != nil && m.Summary.Destroy > *p.MaxDestroy:
		return refusePlan(ErrTooManyDestroys,
			"it destroys or replaces %d resources, and the limit is %d; review it, and raise the limit if that is meant", m.Summary.Destroy, *p.MaxDestroy)
	case p.RefuseRecreate && len(m.Summary.Recreates) > 0:
		return refusePlan(ErrRecreates, "it recreates what was deleted outside Terraform (%s); find out why that was deleted first", listSome(m.Summary.Recreates))
	case p.MaxDestroy == nil && len(p.Protected) == 0:
		return nil
	}
	return checkActions(changesOf(m.Summary.Changes), p.Protected)
}

// attachTo makes a new plan carry the policy. Its age and its digest can only be judged later.
func (p Policy) attachTo(ctx context.Context, plan *Plan) error {
	maxAge := p.MaxAge
	p.MaxAge = 0
	p.ExpectDigest = ""
	err := p.judge(ctx, plan)
	plan.manifest.MaxAge = maxAge
	refused, ok := errors.AsType[*PlanError](err)
	if !ok {
		return err
	}
	plan.manifest.Refused = &manifest.Refusal{Reason: string(refused.Reason), Message: refused.detail.Error()}
	plan.Refused = refused.Reason
	return nil
}

func (p *Policy) judge(ctx context.Context, plan *Plan) error {
	if err := p.check(&plan.manifest); err != nil {
		return err
	}
	return p.checkExpected(ctx, plan)
}

func (p *Policy) checkAge(m *manifest.Manifest) error {
	age := time.Since(m.Created)
	for _, limit := range []time.Duration{p.MaxAge, m.MaxAge} {
		if limit > 0 && age > limit {
			return refusePlan(ErrPlanTooOld, "it is %s old, and the limit is %s; plan again", plain.Duration(age), plain.Duration(limit))
		}
	}
	return nil
}

func checkActions(changes []ResourceChange, patterns []string) error {
	protected := tfstate.Covering(patterns)
	protectsKeys := slices.ContainsFunc(patterns, func(pattern string) bool { return strings.Contains(pattern, `["`) })
	for _, c := range changes {
		address := plain.Line(c.Address)
		switch {
		case isUnknown(c):
			return refusePlan(ErrUnknownAction,
				"policy cannot judge the action %q on %s; upgrade tfsafe, or review the plan and apply it without a policy", c.Action, address)
		case slices.Contains([]Action{ActionDelete, ActionReplace, ActionForget, ActionInvoke}, c.Action):
			// A key that is masked could be any, so it counts as the one that is protected.
			if protected(c.Address) || protected(c.PreviousAddress) || strings.Contains(c.Address+c.PreviousAddress, "(redacted)") && protectsKeys {
				return refusePlan(ErrProtected, "it would %s %s, which is protected; change the configuration or the policy", c.Action, address)
			}
		case protected(c.PreviousAddress) && !protected(c.Address):
			return refusePlan(ErrProtected, "it would move the protected %s to %s; protect that address too", plain.Line(c.PreviousAddress), address)
		}
	}
	return nil
}

func checkCommit(r git.Source, expected string) error {
	want, isID := git.ParseID(expected)
	switch {
	case expected == "":
	case !isID:
		return refusePlan(ErrUnexpectedCommit, "the expected commit %.80q is not a commit's ID; give at least its first 7 hex digits", expected)
	case r.Commit == "":
		return refusePlan(ErrUnexpectedCommit, "it records no commit, and %s is expected; plan again in a checkout where `git status` works", want)
	case !strings.HasPrefix(r.Commit, want):
		return refusePlan(ErrUnexpectedCommit, "it was made from commit %s, not %s; plan that commit", plain.Line(r.Commit), want)
	case r.Uncommitted != "":
		return refusePlan(ErrUnexpectedCommit, "it was made from commit %s with uncommitted changes, as in %s; commit or ignore them, and plan again",
			plain.Line(r.Commit), plain.Line(r.Uncommitted))
	}
	return nil
}

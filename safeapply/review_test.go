package safeapply_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/safeapply"
)

func TestAPlanThatBreaksPolicyCanBeReviewedButNotApplied(t *testing.T) {
	testlab.Once(t, "it runs many commands, and tests a decision of our own")
	const config = `
variable "password" { sensitive = true }
resource "terraform_data" "db" { input = var.password }
resource "terraform_data" "keyed" { for_each = toset([nonsensitive(var.password), "@all <b>|"]) }
`
	c := newSite(t).checkout(config + resources("old"))
	c.run(withVar("password", "first-password"))
	c.Write("main.tf", config)
	opts := withVar("password", "second-password")
	opts.Policy.Protected = []string{"terraform_data.old"}
	c.savedPlan(opts) // only on request
	plan, err := c.runner(opts).Plan(t.Context(), &safeapply.PlanOptions{Out: c.Path(planFile), CheckPolicy: true})
	if wantError(t, err, safeapply.ErrProtected); plan.Refused != safeapply.ErrProtected {
		t.Errorf("Refused = %q", plan.Refused)
	}
	_, err = c.loadAndApply(safeapply.Options{})
	wantError(t, err, safeapply.ErrProtected)

	// The reviewer knows neither password, and Terraform prints the old one as db's output.
	reviewer := c.site.localCheckout(config)
	reviewer.Write("backend.tf", c.Read("backend.tf"))
	loaded, err := reviewer.plain().LoadPlan(t.Context(), c.Path(planFile))
	must(t, err)
	text, err := loaded.Markdown(t.Context(), nil)
	must(t, err)
	wantText(t, text, "1 to add, 1 to change, 2 to destroy", "Refused by policy", "- delete terraform_data.old", "<details>",
		"terraform_data.db will be updated", plan.Digest)
	wantNoText(t, text, "first-password", "second-password")
	if strings.Index(text, "- delete") > strings.Index(text, "+ create") {
		t.Errorf("the destroys are not first:\n%s", text)
	}
}

func TestAHotfixPassesAnotherChangesLockByResource(t *testing.T) {
	testlab.Slow(t, "runs five times")
	s := newSite(t)
	feature, hotfix := s.checkout(resources("feature")), s.checkout(resources("fix"))
	as := func(change string) safeapply.Options {
		return safeapply.Options{Change: change, ChangeLocks: changelock.Options{Scope: changelock.ScopeResource}}
	}
	wantConflict := func() {
		t.Helper()
		opts := as("hotfix")
		opts.Approve = func(context.Context, *safeapply.Plan) error { return errors.New("asked in vain") }
		_, err := hotfix.runner(opts).Run(t.Context(), nil)
		if held, ok := errors.AsType[*changelock.HeldError](err); !ok || !slices.Equal(held.Conflicts(), []string{"terraform_data.feature"}) {
			t.Fatalf("got %v, want a conflict over terraform_data.feature", err)
		}
	}
	feature.run(as("feature"))
	wantConflict()

	_, err := hotfix.runner(as("hotfix")).Run(t.Context(), &safeapply.PlanOptions{Targets: []string{"terraform_data.fix"}})
	must(t, err)
	s.wantState("feature", "fix")

	hotfix.Write("main.tf", resources("fix", "renamed")+"moved {\n from = terraform_data.feature\n to = terraform_data.renamed\n}\n")
	wantConflict()

	// A plan with nothing to apply must not widen the lock.
	feature.Write("main.tf", resources("feature", "fix"))
	feature.run(as("feature"))
	locks, err := changelock.New(s.store, nil)
	must(t, err)
	held, err := locks.List(t.Context())
	if must(t, err); len(held) != 2 || held[0].Resources == nil || held[1].Resources == nil {
		t.Errorf("locks = %+v, want two by resource", held)
	}
}

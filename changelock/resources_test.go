package changelock_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/store"
)

// byResource returns a caller on the same store that locks by resource.
func (r *repo) byResource() *repo {
	locks, err := changelock.New(r.store, &changelock.Options{Scope: changelock.ScopeResource})
	r.must(err)
	return &repo{Locks: locks, t: r.t, store: r.store}
}

func (r *repo) startOn(id, dir string, addresses ...string) (undo func(context.Context) error, err error) {
	return r.Acquire(r.t.Context(), id, target(dir), r.plan(id, dir), append([]string{}, addresses...)...)
}

func (r *repo) applyOn(id, dir string, addresses ...string) {
	r.t.Helper()
	_, err := r.startOn(id, dir, addresses...)
	r.must(err)
	r.must(r.Applied(r.t.Context(), id, target(dir)))
}

// wantOwned takes the locks, oldest first, as "change:dir" and any list of addresses.
func (r *repo) wantOwned(want ...string) {
	r.t.Helper()
	locks, err := r.List(r.t.Context())
	r.must(err)
	var got []string
	for _, lock := range locks {
		text := lock.Change + ":" + lock.Target.Dir
		if lock.Resources != nil {
			text += fmt.Sprint(lock.Resources.Addresses)
		}
		got = append(got, text)
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("locks are %q, want %q", got, want)
	}
}

func TestChangesShareAStateWhereTheirAddressesDiffer(t *testing.T) {
	whole := newRepo(t)
	r := whole.byResource()
	r.plan("1", "net", "app")
	r.applyOn("1", "net", "a.b", "a.a")
	r.applyOn("2", "net", "a.c")
	r.applyOn("2", "app", "a.a")
	_, err := r.startOn("1", "net", "a.d")
	r.must(err)
	r.must(r.Failed(t.Context(), "1", target("net")))
	r.wantOwned("1:net[a.a a.b a.d]", "1:app[]", "2:net[a.c]", "2:app[a.a]")

	for _, id := range []string{"3", ""} {
		_, err = r.startOn(id, "net", "a.d", "a.x", "a.a")
		held, ok := errors.AsType[*changelock.HeldError](err)
		if !ok || !slices.Equal(held.Conflicts(), []string{"a.a", "a.d"}) || !strings.Contains(err.Error(), "for a.a, a.d:") {
			t.Errorf("change %q: %v", id, err)
		}
	}
	_, err = whole.startOn("3", "net", "a.x")
	r.want(err, changelock.ErrHeld)
	if text := err.Error(); !strings.Contains(text, "lock by resource too") || strings.Contains(text, "--") || strings.Contains(text, "tfsafe ") {
		t.Errorf("the error should give its steps in words: %s", text)
	}
	r.want(r.acquire("3", "net", r.plan("3", "net")), changelock.ErrHeld) // its addresses are not known

	r.must(r.Check(t.Context(), "3", target("net"))) // before its plan, it may yet touch none of them
	r.must(r.Check(t.Context(), "3", target("net"), "a.x"))
	r.want(r.Check(t.Context(), "3", target("net"), "a.x", "a.a"), changelock.ErrHeld)

	r.merge("2")
	r.wantOwned("1:net[a.a a.b a.d]", "1:app[]")
}

func TestWhichAddressesOverlap(t *testing.T) {
	for _, c := range []struct {
		a, b string
		want error
	}{
		{"a.b", "a.bc", nil},
		{"a.b[1]", "a.b[10]", nil},
		{`a.b["x.y"]`, `a.b["x.z"]`, nil},
		{`a.b["x\"]"]`, `a.b["x"]`, nil},
		{"a.b", "module.m.a.b", nil},
		{`a.b["(redacted)"]`, `a.c["x"]`, nil},
		{"a.b", "a.b[0]", changelock.ErrHeld},
		{"module.m", `module.m["x"].a.b`, changelock.ErrHeld},
		{`a.b["db-(redacted)"]`, `a.b["db-password"]`, changelock.ErrHeld},
		{`module.m["(redacted)"].a.b`, `module.m["x"].a.b`, changelock.ErrHeld},
		{"", "a.b", changelock.ErrHeld},
	} {
		for _, pair := range [][2]string{{c.a, c.b}, {c.b, c.a}} {
			r := newRepo(t).byResource()
			r.applyOn("1", "net", pair[0])
			if _, err := r.startOn("2", "net", pair[1]); !errors.Is(err, c.want) {
				t.Errorf("%s after %s: got %v, want %v", pair[1], pair[0], err, c.want)
			}
		}
	}
}

func TestAnApplyThatNeverStartsGivesBackItsReach(t *testing.T) {
	whole := newRepo(t)
	r := whole.byResource()
	undo, err := r.startOn("1", "net", "a.a")
	r.must(errors.Join(err, undo(t.Context())))
	r.wantOwned()

	r.applyOn("1", "net", "a.a")
	undo, err = r.startOn("1", "net", "a.b")
	r.wantOwned("1:net[a.a a.b]")
	r.must(errors.Join(err, undo(t.Context())))
	undo = whole.start("1", "net")
	r.wantOwned("1:net")
	r.must(undo(t.Context()))
	r.wantOwned("1:net[a.a]")
}

func TestALockCoversTheWholeStateOnceItsAddressesAreNotKnown(t *testing.T) {
	for name, widen := range map[string]func(whole, r *repo){
		"an apply for the whole state": func(whole, _ *repo) { whole.apply("1", "net") },
		"a merge before the apply":     func(whole, r *repo) { r.plan("1", "net"); whole.merge("1") },
		"a failure after an unlock":    func(_, r *repo) { r.must(errors.Join(r.unlock("1"), r.Failed(t.Context(), "1", target("net")))) },
		"too many addresses":           func(_, r *repo) { r.applyOn("1", "net", strings.Repeat("a", 128<<10)) },
	} {
		t.Run(name, func(t *testing.T) {
			whole := newRepo(t)
			r := whole.byResource()
			r.applyOn("1", "net", "a.a")
			widen(whole, r)
			_, err := r.startOn("1", "net", "a.b")
			r.must(err)
			r.wantOwned("1:net")
			_, err = r.startOn("2", "net", "other.address")
			r.want(err, changelock.ErrHeld)
		})
	}
}

// The sample has locks by resource beside one on a whole state. Never edit it to make this pass.
func TestStoredLocksByResourceKeepTheirAddresses(t *testing.T) {
	dir, err := store.NewDir("testdata/format-1-resources")
	if err != nil {
		t.Fatal(err)
	}
	r := &repo{t: t}
	r.Locks, err = changelock.New(dir, nil)
	r.must(err)
	r.wantOwned(`feature:app[terraform_data.feature["a"]]`, "hotfix:app[terraform_data.fix]", "old:other")
}

package safeapply_test

import (
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/safeapply"
)

func TestUnusableBinaries(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	_, err := safeapply.New(c.Dir, &safeapply.Options{Binary: "no-such-terraform", Store: s.store})
	wantError(t, err, safeapply.ErrBinary)
	for _, script := range []string{
		`echo '{"terraform_version": "1.4.7", "terraform_outdated": false}'`,
		`echo '{"terraform_version": "1.5.9"}'`, // OpenTofu
		`echo hello`,
		`exit 1`,
	} {
		c.start(safeapply.Options{Binary: c.wrapper(script)}).ends("", safeapply.ErrBinary)
	}
}

// noteCommand makes a wrapper list each subcommand in the file "commands".
const noteCommand = `echo "$1" >>commands` + "\n"

// Each process costs as much as a small plan.
func TestARunStartsNoCommandBeyondItsWork(t *testing.T) {
	s := newSite(t)
	c := s.localCheckout(resources("a") + s.backend.Block())
	counted := safeapply.Options{Binary: c.wrapper(noteCommand + `exec "$REAL" "$@"`), ShowDiff: true}
	wantCommands := func(what, want string) {
		t.Helper()
		if got := strings.Join(strings.Fields(c.Read("commands")), " "); got != want {
			t.Errorf("%s started: %s; want: %s", what, got, want)
		}
		c.Write("commands", "")
	}
	result := c.run(counted)
	wantCommands("a run in a fresh checkout", "version init plan show apply")

	replaced, err := c.runner(counted).Run(t.Context(), &safeapply.PlanOptions{Replace: []string{"terraform_data.a"}})
	must(t, err)
	wantCommands("a run that replaces", "plan show apply")
	wantText(t, c.log.String(), "replaced, as requested")

	plan, err := c.runner(counted).Plan(t.Context(), &safeapply.PlanOptions{RefreshOnly: true})
	must(t, err)
	wantCommands("a refresh-only plan", "plan show")
	_, err = plan.JSON(t.Context())
	must(t, err)
	wantCommands("showing a plan as JSON", "show")

	c.Write("more.tf", resources("b"))
	c.savedPlan(safeapply.Options{})
	_, err = c.loadAndApply(safeapply.Options{Binary: counted.Binary})
	must(t, err)
	wantCommands("applying a saved plan", "version apply apply") // a wrapper gets a rehearsal first
	s.wantState("a", "b")

	// The version that a plan announces must be the one that the binary gives when asked.
	if replaced.Plan.Version != result.Plan.Version {
		t.Errorf("a plan announced %q, and the binary said %q", replaced.Plan.Version, result.Plan.Version)
	}
}

func TestATooOldBinaryWritesNoState(t *testing.T) {
	const posesAsOld = noteCommand + `"$REAL" "$@" | sed -E 's/"(terraform|tofu|terraform_version)": ?"[0-9.]+"/"\1":"1.4.7"/'`
	s := newSite(t)
	c := s.checkout(resources("a"))
	old := safeapply.Options{Binary: c.wrapper(posesAsOld)}
	c.start(old).ends("", safeapply.ErrBinary)
	_, err := c.runner(old).Apply(t.Context(), c.savedPlan(safeapply.Options{}))
	wantError(t, err, safeapply.ErrBinary)
	wantText(t, err.Error(), "1.4.7")
	wantNoText(t, c.Read("commands"), "apply")
	s.wantState()
	c.wantHolds()

	// An init, and a plan in a named workspace, can create a state.
	for _, other := range []*checkout{s.localCheckout(s.backend.Block()), s.localCheckout(resources("a"))} {
		other.start(safeapply.Options{Binary: old.Binary, Workspace: "default"}).ends("", safeapply.ErrBinary)
		other.Write("commands", "")
		_, err = other.runner(safeapply.Options{Binary: old.Binary, Workspace: "new"}).Run(t.Context(), creating)
		wantError(t, err, safeapply.ErrBinary)
		wantNoText(t, other.Read("commands"), "init", "plan")
	}
}

func TestAPlanAndItsApplyIntroduceThemselvesOnce(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	r := c.plain()
	plan, err := r.Plan(t.Context(), nil)
	must(t, err)
	_, err = r.Apply(t.Context(), plan)
	must(t, err)
	wantTimes := func(n int) {
		t.Helper()
		for _, text := range []string{"tfsafe: Using ", plan.Version + "\n", "ock timeout"} {
			if got := strings.Count(c.log.String(), text); got != n {
				t.Errorf("%q appears %d times, want %d", text, got, n)
			}
		}
	}
	wantTimes(1)
	_, err = r.Run(t.Context(), &safeapply.PlanOptions{Destroy: true})
	must(t, err)
	wantTimes(2)

	// Each call is listed as a run of its own, and its events stand alone.
	banners := 0
	for _, e := range c.eventsOf(safeapply.EventNotice) {
		banners += strings.Count(e.Message, "tfsafe: Using ")
	}
	if banners != 3 {
		t.Errorf("three calls sent %d banners", banners)
	}
}

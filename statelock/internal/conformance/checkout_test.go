package conformance

import (
	"crypto/rand"
	"slices"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
)

// A checkout is an initialised directory that uses a backend.
type checkout struct {
	*testlab.Stack
	t       *testing.T
	backend backend
}

func newCheckout(t *testing.T, b backend) *checkout {
	t.Helper()
	c := &checkout{Stack: testlab.NewStack(t, b.block), t: t, backend: b}
	c.Env = b.env
	if b.existing {
		c.use(b.workspaces[0])
	}
	c.Init()
	return c
}

func (c *checkout) use(workspace string) {
	c.Env = append(slices.Clone(c.backend.env), "TF_WORKSPACE="+workspace)
}

func (c *checkout) read(workspace string) *statelock.Backend {
	c.t.Helper()
	return must(statelock.ReadBackend(c.Dir, &statelock.BackendOptions{Workspace: workspace}))(c.t)
}

func (c *checkout) inspector(workspace string) statelock.Inspector {
	c.t.Helper()
	return must(c.backend.open(c.t.Context(), c.read(workspace)))(c.t)
}

// A holder is an apply that has the lock until it is told to finish.
type holder struct {
	*testlab.Process
	checkout *checkout
	resource string
}

func (c *checkout) hold(workspace string) *holder {
	c.t.Helper()
	h := &holder{checkout: c, resource: "step_" + rand.Text()}
	c.Write("resource.tf", testlab.Gated(h.resource))
	c.use(workspace)
	h.Process = c.Start("apply", "-auto-approve", "-no-color")
	testlab.Eventually(c.t, "the apply to start", func() bool { return h.Exited() || c.Has("started."+h.resource) })
	if h.Exited() {
		c.t.Fatalf("the apply ended early:\n%s", h.Output())
	}
	return h
}

// end lets the apply finish and returns its exit code.
func (h *holder) end() int {
	h.checkout.Release(h.resource)
	return h.Wait(h.checkout.t)
}

func (h *holder) finish() {
	h.checkout.t.Helper()
	if h.end() != 0 {
		h.checkout.t.Fatalf("the apply failed:\n%s", h.Output())
	}
}

// contend returns what a refused plan prints, in colour and as JSON.
func (c *checkout) contend(workspace string) (outputs []string) {
	c.t.Helper()
	c.use(workspace)
	for _, args := range [][]string{{"plan"}, {"plan", "-json"}} {
		plan := c.Start(args...)
		if plan.Wait(c.t) != 1 {
			c.t.Fatalf("a plan was not refused:\n%s", plan.Output())
		}
		outputs = append(outputs, plan.Output())
	}
	return outputs
}

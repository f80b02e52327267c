package conformance

import (
	"fmt"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
)

func block(kind statelock.BackendType, format string, args ...any) string {
	return fmt.Sprintf("terraform {\n  backend %q {\n%s\n  }\n}\n", kind, fmt.Sprintf(format, args...))
}

// releasedBefore115 is true of the binaries whose http error names the caller.
func releasedBefore115() bool {
	return testlab.BinaryName() == "terraform-1.5" || testlab.BinaryName() == "terraform-1.9"
}

func TestLocal(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	conform(t, backend{
		block: block(statelock.Local, "path = %q\nworkspace_dir = %q", filepath.Join(dir, "app.tfstate"), filepath.Join(dir, "spaces")),
		open:  statelock.Open, workspaces: bothWorkspaces, freedByDeath: true, readable: true,
	})
}

func TestHTTP(t *testing.T) {
	t.Parallel()
	server, removals := testlab.HTTPBackend(t), newGate()
	server.Intercept(func(method string, _ []byte) int {
		if method == "UNLOCK" {
			removals.pass()
		}
		return 0
	})
	conform(t, backend{
		block: server.Block(), open: statelock.Open, workspaces: []string{statelock.DefaultWorkspace},
		removals: removals, errorNamesCaller: releasedBefore115(),
	})
}

func TestHTTPNamesTheTrueHolderOnTerraform19(t *testing.T) {
	testlab.Once(t, "it brings its own binary")
	t.Parallel()
	server := testlab.HTTPBackend(t)
	stack := testlab.NewStack(t, server.Block())
	stack.Binary = testlab.Tool(t, "terraform-1.9")
	c := &checkout{Stack: stack.Init(), t: t, backend: backend{open: statelock.Open}}
	server.SetLock([]byte(`{"ID":"held-elsewhere","Operation":"OperationTypeApply","Who":"ci@runner-7"}`))

	for _, output := range c.contend(statelock.DefaultWorkspace) {
		d := statelock.Diagnose(output)
		if !d.DescribesCaller || d.Lock == nil || *d.Lock != (statelock.Lock{ID: "held-elsewhere"}) {
			t.Errorf("diagnosed %+v, %+v; the block is about %s, in:\n%s", d, d.Lock, proc.Who(), output)
		}
	}
	lock := must(c.inspector(statelock.DefaultWorkspace).Inspect(t.Context()))(t)
	if lock == nil || lock.Who != "ci@runner-7" || lock.Operation != statelock.OperationApply {
		t.Errorf("Inspect = %+v, want the apply of ci@runner-7", lock)
	}
}

func TestHTTPRefusalIsNotContention(t *testing.T) {
	t.Parallel()
	server := testlab.HTTPBackend(t)
	c := newCheckout(t, backend{block: server.Block(), open: statelock.Open})
	server.Refuse("LOCK", http.StatusForbidden)
	for _, output := range c.contend(statelock.DefaultWorkspace) {
		if d := statelock.Diagnose(output); d.Kind != statelock.Permission {
			t.Errorf("diagnosed %+v from:\n%s", d, output)
		}
	}
	wantDoubt(t, c.inspector(statelock.DefaultWorkspace), "HTTP 403")
}

func TestConsulHasOnlyItsError(t *testing.T) {
	t.Parallel()
	c := newCheckout(t, backend{block: block(statelock.Consul, "address = %q\npath = \"team/app\"", testlab.Consul(t)), open: statelock.Open})
	_, err := statelock.Open(t.Context(), c.read(statelock.DefaultWorkspace))
	wantError(t, "opening an inspector", err, statelock.ErrNoInspector)

	holder := c.hold(statelock.DefaultWorkspace)
	for _, output := range c.contend(statelock.DefaultWorkspace) {
		d := statelock.Diagnose(output)
		if d.Kind != statelock.Contention || d.DescribesCaller || d.Lock == nil ||
			d.Lock.Operation != statelock.OperationApply || d.Lock.Who != proc.Who() || d.Lock.Info != "consul session: "+d.Lock.ID {
			t.Errorf("diagnosed %+v, %+v from:\n%s", d, d.Lock, output)
		}
	}

	d := newDriver(newCheckout(t, c.backend), statelock.DefaultWorkspace)
	if status := must(d.Status(t.Context()))(t); !status.Locked || status.Lock.Who != proc.Who() {
		t.Errorf("status = %+v", status)
	}
	holder.finish()
	d.Release("unwatched")
	if err := <-d.start("unwatched"); err != nil {
		t.Errorf("a run ended with %v", err)
	}
}

package statelock_test

import (
	"os"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
)

func TestMain(m *testing.M) {
	testlab.Isolate()
	os.Exit(m.Run())
}

type (
	settings = testlab.Settings
	env      map[string]string
)

func (e env) get(name string) string { return e[name] }

// A setup is a backend as `terraform init` would have recorded it.
type setup struct {
	kind      statelock.BackendType
	settings  settings
	workspace string
	env       env
}

func (s setup) tryRead(t *testing.T) (*statelock.Backend, error) {
	t.Helper()
	return statelock.ReadBackend(testlab.Recorded(t, string(s.kind), s.settings), &statelock.BackendOptions{Workspace: s.workspace, Getenv: s.env.get})
}

func (s setup) read(t *testing.T) *statelock.Backend {
	t.Helper()
	b, err := s.tryRead(t)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

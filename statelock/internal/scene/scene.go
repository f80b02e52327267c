// Package scene lets the inspectors' examples read as real programs and still
// run: it gives them an initialised directory whose backend is on loopback.
package scene

import (
	"errors"
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
)

// The lock that every example finds.
const (
	LockID = "3f2a9c1e-77b0-4d5e-8a16-0c9d4e2b7f31"
	Lock   = `{"ID":"` + LockID + `","Operation":"OperationTypeApply","Who":"ci@runner-7"}`
)

// Run runs a package's examples with env set, in a directory whose envs/prod has this backend.
func Run(m *testing.M, kind statelock.BackendType, settings testlab.Settings, env map[string]string) {
	testlab.Isolate()
	for name, value := range env {
		_ = os.Setenv(name, value)
	}
	top, err := os.MkdirTemp("", "tfsafe-example-")
	if err == nil {
		err = errors.Join(testlab.Record(filepath.Join(top, "envs", "prod"), string(kind), settings), os.Chdir(top))
	}
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(top)
	m.Run()
}

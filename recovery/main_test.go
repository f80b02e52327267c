package recovery_test

import (
	"context"
	"log"
	"os"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/store"
)

// applyVar makes the test binary an apply that can be killed. It holds the store's path.
const applyVar = "TFSAFE_TEST_APPLY"

func TestMain(m *testing.M) {
	if path := os.Getenv(applyVar); path != "" {
		if err := applyHere(os.Args[1], path); err != nil {
			log.Fatal(err)
		}
		return
	}
	testlab.Isolate()
	defaultStore, err := os.MkdirTemp("", "tfsafe-state-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(defaultStore)
	_ = os.Setenv("XDG_STATE_HOME", defaultStore)
	m.Run()
}

func applyHere(binary, storePath string) error {
	records, err := store.NewDir(storePath)
	if err != nil {
		return err
	}
	runner, err := safeapply.New(".", &safeapply.Options{Binary: binary, Store: records, Output: os.Stdout})
	if err != nil {
		return err
	}
	_, err = runner.Run(context.Background(), nil)
	return err
}

package main

import (
	"log"
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

// TestMain puts the program on PATH as tfsafe.
func TestMain(m *testing.M) {
	testscript.Main(isolated{m}, map[string]func(){"tfsafe": main})
}

// isolated runs the tests. The program keeps the environment that they give it.
type isolated struct{ *testing.M }

func (m isolated) Run() int {
	testlab.Isolate()
	defaultStore, err := os.MkdirTemp("", "tfsafe-state-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(defaultStore)
	_ = os.Setenv("XDG_STATE_HOME", defaultStore)
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0") // otherwise a second for each command
	return m.M.Run()
}

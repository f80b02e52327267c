package main

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/memstore"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/backendlab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// To find the workspaces, Terraform lists every object under their prefix, and on azurerm reads only one page of 5,000.
func TestManyBusyWorkspacesAreAllListed(t *testing.T) {
	testlab.Once(t, "it copies thousands of objects")
	t.Parallel()
	workspaces := make([]string, 200)
	for i := range workspaces {
		workspaces[i] = fmt.Sprintf("w%03d", i)
	}
	history := recordsAfter(t, 299)
	for stateObject, start := range map[string]func(testing.TB) backendlab.Server{
		"env:/w000/app/terraform.tfstate": backendlab.MinIO,
		"app.tfstateenv:w000":             backendlab.Azure,
	} {
		t.Run(stateObject, func(t *testing.T) {
			t.Parallel()
			server := start(t)
			beside, err := server.Objects.Store(stateObject + ".tfsafe/")
			noError(t, err)
			for key, data := range history {
				_, err := beside.Put(t.Context(), key, data, store.Absent)
				noError(t, err)
			}
			p := newPipeline(t, server, "app")
			p.push("app.tf", `resource "terraform_data" "app" {}`)
			m := p.machine()
			m.run("--workspace", workspaces[0], "--create-workspace").exits(0)
			copyWorkspace(t, server.Objects, workspaces[0], workspaces[1:])

			listed := strings.Fields(strings.ReplaceAll(m.Terraform("workspace", "list", "-no-color"), "*", ""))
			if !slices.Equal(listed, append([]string{"default"}, workspaces...)) {
				t.Errorf("Terraform lists %d workspaces: %q", len(listed), listed)
			}
			var copied struct{ Runs []runDocument }
			m.tfsafe("runs", "--workspace", workspaces[199], "--json").exits(0).decode(&copied)
			if len(copied.Runs) < ledger.KeptRuns {
				t.Errorf("the last workspace has %d runs, so the history is not where its records are", len(copied.Runs))
			}
		})
	}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// recordsAfter returns the records that this many applies leave, by their keys beside the state.
func recordsAfter(t *testing.T, applies int) map[string][]byte {
	objects := map[string][]byte{}
	now := time.Now()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(now) - time.Duration(applies)*time.Minute)
		records := memstore.New()
		var state statelock.State
		for range applies {
			recordApply(t, ledger.New(records, state))
			time.Sleep(time.Minute)
		}
		for _, key := range records.Keys() {
			data, _, err := records.Get(t.Context(), key)
			noError(t, err)
			objects[path.Clean(strings.Replace(key, state.Key(), "", 1))] = data
		}
	})
	return objects
}

func recordApply(t *testing.T, l *ledger.Ledger) {
	ctx := t.Context()
	run := liveness.Run{ID: record.NewID(), Started: time.Now()}
	tracker := l.NewTracker(ledger.Run{ID: run.ID, Purpose: ledger.ToApply, Started: run.Started})
	noError(t, tracker.Open(ctx, l))
	attempt := ledger.Attempt{Run: run, Operation: statelock.OperationApply}
	recorder, err := l.Open(ctx, attempt, l)
	noError(t, err)
	noError(t, l.UsePlan(ctx, record.NewID(), run.ID))
	noError(t, recorder.Intend(ctx, []ledger.Entry{{Step: ledger.Planned, Address: "terraform_data.app", Action: "update"}}))
	recorder.Stop()
	attempt.Finished = time.Now()
	attempt.Outcome = "applied"
	noError(t, recorder.Close(ctx, attempt))
	noError(t, tracker.Close(ctx, l, []byte(`{"result": {"outcome": "applied"}}`)))
	noError(t, l.Tidy(ctx, run.Started))
}

// copyWorkspace copies a state and its records.
func copyWorkspace(t *testing.T, bucket backendlab.Objects, from string, to []string) {
	names, err := bucket.List(t.Context())
	noError(t, err)
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.Contains(name, from) })
	if len(names) > 1+20 {
		t.Fatalf("a quiet state has %d objects: %q", len(names), names)
	}
	t.Logf("each workspace has %d objects", len(names))
	errs := make([]error, len(names))
	var copies sync.WaitGroup
	for i, name := range names {
		data, err := bucket.Get(t.Context(), name)
		noError(t, err)
		copies.Go(func() {
			for _, workspace := range to {
				errs[i] = errors.Join(errs[i], bucket.Put(t.Context(), strings.Replace(name, from, workspace, 1), data))
			}
		})
	}
	copies.Wait()
	noError(t, errors.Join(errs...))
}

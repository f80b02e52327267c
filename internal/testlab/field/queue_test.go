package field

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/ledger/queue"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/storelab"
	"github.com/tfsafe/tfsafe/statelock"
)

func TestTwentyProcessesApplyInArrivalOrder(t *testing.T) {
	testlab.Once(t, "it makes twenty runs on each store")
	for _, kind := range storelab.Kinds {
		t.Run(kind.Name, func(t *testing.T) {
			if kind.Name == "s3" {
				// Twenty leases need more than ten answers a second, which moto does not give on a busy machine.
				// MinIO needs its share of the cores too, so this case does not run in parallel.
				checkArrivalOrder(t, storelab.StartMinIO(t))
				return
			}
			t.Parallel()
			checkArrivalOrder(t, kind.Start(t))
		})
	}
}

func checkArrivalOrder(t *testing.T, address string) {
	backend := testlab.HTTPBackend(t)
	records, err := storelab.Open(t.Context(), address)
	must(t, err)
	var jobs []*testlab.Process
	var first *testlab.Stack
	var line *queue.Queue
	for n := range 20 {
		// Job n wants objects 0 to n, so one that ran out of order would destroy something.
		stack := testlab.NewStack(t, backend.Block()+testlab.Gated("first")+fmt.Sprintf(`resource "terraform_data" "object" { count = %d }`, n+1))
		if jobs = append(jobs, startJob(t, stack, address)); n == 0 {
			first = stack
			first.AwaitStarted("first")
			recorded, err := statelock.ReadBackend(first.Dir, nil)
			must(t, err)
			line = queue.New(records, recorded.State())
		}
		testlab.Eventually(t, "the job to join", func() bool {
			entries, err := line.List(t.Context())
			return err == nil && len(entries) == n+1
		})
	}
	// A job that is slow to read the queue would find it shorter once the first has left.
	for _, job := range jobs[1:] {
		testlab.Eventually(t, "the job to say that it is queued", func() bool { return job.Exited() || strings.Contains(job.Output(), "Queued with") })
	}
	first.Release("first")

	for n, job := range jobs {
		code, output := job.Wait(t), job.Output()
		if code != 0 {
			t.Fatalf("job %d exited %d:\n%s", n, code, output)
		}
		inTurn := strings.Contains(output, fmt.Sprintf("Queued with %d ahead", n)) &&
			strings.Contains(output, "Planned: 1 to add, 0 to change, 0 to destroy")
		if n > 0 && !inTurn {
			t.Errorf("job %d did not wait for %[1]d others and then add one object:\n%s", n, output)
		}
		if strings.Contains(output, "stale") || strings.Contains(output, "WARNING") {
			t.Errorf("job %d planned too early, or warned:\n%s", n, output)
		}
	}
	if objects := strings.Count(string(backend.State()), `"index_key"`); objects != 20 {
		t.Errorf("the state holds %d objects", objects)
	}
}

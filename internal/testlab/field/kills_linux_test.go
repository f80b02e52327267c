package field

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/awslab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

var kills = flag.Int("kills", 0, "how many runs to kill on each backend, to measure how many are proven dead")

// providerWait is how long the provider waits on its pipe, in the plan or in the apply.
const providerWait = 3 * time.Second

var slowIn = map[statelock.Operation]string{
	statelock.OperationPlan:  `data "local_file" "pipe" { filename = "pipe" }`,
	statelock.OperationApply: testlab.Blocking("pipe"),
}

func TestTheShareOfKillsThatAreProvenDead(t *testing.T) {
	if *kills == 0 {
		t.Skip("a measurement; see docs/benchmarks.md")
	}
	account := awslab.Start(t)
	for _, backend := range []string{"file", "table", "http"} {
		for operation, config := range slowIn {
			t.Run(backend+"/"+string(operation), func(t *testing.T) {
				t.Parallel()
				random := rand.New(rand.NewPCG(uint64(len(backend)), uint64(len(operation))))
				var stranded, proven int
				for range *kills / len(slowIn) {
					t.Run("", func(t *testing.T) {
						s := newSite(t, account, config)
						if status := s.killRun(backend, operation, time.Duration(random.Int64N(int64(providerWait+time.Second/2)))); status.Locked {
							if stranded++; status.Verdict == liveness.Dead {
								proven++
							} else {
								t.Logf("not proven: %s; %+v", status, status.Evidence)
							}
						}
					})
				}
				t.Logf("%d kills stranded a lock, and %d of those were proven dead", stranded, proven)
			})
		}
	}
}

// killRun kills a job at some time after its run's record is written, and returns the status once all that is left has settled.
func (s *site) killRun(backend string, operation statelock.Operation, after time.Duration) *safeapply.Status {
	t := s.t
	if backend == "http" {
		provider, _ := testlab.Mirrored(t, "local")
		s.Write("backend.tf", testlab.HTTPBackend(t).Block()+provider)
		s.Init()
	} else {
		s.lockWith(s.account.URL, lockings()[backend]...)
	}
	must(t, syscall.Mkfifo(s.Path("pipe"), 0o600))
	r := s.runner(safeapply.Options{})
	state, err := r.State(t.Context())
	must(t, err)
	records := ledger.New(s.store, state)
	open := func() []ledger.Attempt {
		runs, err := records.OpenAttempts(context.WithoutCancel(t.Context()))
		must(t, err)
		return runs
	}

	marker := "KILL_TRIAL=" + s.key
	s.Env = append(s.Env, jobAccountVar+"="+s.account.URL, marker)
	dir, _ := s.store.(*store.Dir)
	job := startJob(t, s.Stack, dir.Path())
	testlab.Eventually(t, "the run to begin", func() bool { runs := open(); return len(runs) > 0 && runs[0].Operation == operation })
	defer time.AfterFunc(providerWait, func() {
		if pipe, err := os.OpenFile(s.Path("pipe"), os.O_RDWR, 0); err == nil {
			time.Sleep(10 * time.Millisecond)
			_ = pipe.Close()
		}
	}).Stop()
	var asking sync.WaitGroup
	asking.Go(func() {
		time.Sleep(after / 2)
		status, err := r.Status(t.Context())
		if err == nil && status.Verdict == liveness.Dead && proc.ID(status.Run.Terraform).Exists() {
			t.Errorf("a live holder was called dead: %+v", status.Evidence)
		}
	})
	time.Sleep(after)
	job.Kill()
	asking.Wait()

	ours := func() []proc.Member { return proc.Find(func(m proc.Member) bool { return m.HasEnv(marker) }) }
	t.Cleanup(func() { must(t, holder.End(context.WithoutCancel(t.Context()), ours())) })
	testlab.Eventually(t, "all but the plugins to end", func() bool {
		return !slices.ContainsFunc(ours(), func(m proc.Member) bool { return !m.IsPlugin() })
	})
	time.Sleep(200 * time.Millisecond) // for a request that was on its way
	status, err := r.Status(t.Context())
	must(t, err)
	if status.Locked && status.Verdict != liveness.Dead {
		status.Evidence = append(status.Evidence, liveness.Evidence{Summary: fmt.Sprintf("killed after %s", after)})
	}
	return status
}

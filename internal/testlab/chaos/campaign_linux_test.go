package chaos

import (
	"errors"
	"flag"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

var (
	schedules   = flag.Uint64("schedules", 4, "how many schedules to run")
	firstSeed   = flag.Uint64("first-seed", 1, "the seed of the first schedule")
	resultsPath = flag.String("results", "", "add each result to this file, and skip the seeds that it has")
	transcripts = flag.Bool("transcripts", false, "also show the schedules that break no check")
	batchTime   = flag.Duration("batch-time", 0, "start no schedule after this long")
)

func TestCampaign(t *testing.T) {
	testlab.Once(t, "its schedules choose their own binary")
	t.Parallel()
	began, lab, results := time.Now(), newLab(t), loadResults(t, *resultsPath)
	known, spent := len(results.bySeed), cpuTime()
	t.Cleanup(func() {
		t.Log(results.summary())
		if played := len(results.bySeed) - known; played > 0 {
			t.Logf("This batch played %d in %s. Each took %.2f CPU-seconds, without the processes that were killed.",
				played, time.Since(began).Round(time.Second), (cpuTime()-spent).Seconds()/float64(played))
		}
		if seeds := results.broken(); len(seeds) > 0 {
			t.Errorf("these seeds broke a check: %v", seeds)
		}
	})
	for seed := *firstSeed; seed < *firstSeed+*schedules; seed++ {
		if _, done := results.bySeed[seed]; done {
			continue
		}
		s := scheduleFor(seed)
		if lab.postgres == nil && (s.Backend == pg || s.Store == postgresStore) {
			lab.postgres = startPostgres(t)
		}
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			t.Parallel()
			if *batchTime > 0 && time.Since(began) > *batchTime {
				t.Skip("left for the next batch")
			}
			w := lab.newWorld(t, s)
			err := errors.New("the schedule could not be played to its end")
			defer func() { // also after a t.Fatal
				if !t.Skipped() {
					w.record(results, seed, err)
				}
			}()
			w.play()
			err = w.check()
			if err == nil && t.Failed() {
				err = errors.New("the harness failed")
			}
		})
	}
}

func (w *world) record(results *results, seed uint64, err error) {
	each := result{Seed: seed, Facts: w.facts()}
	if *transcripts && err == nil {
		w.t.Log(w.transcript())
	}
	if err != nil {
		each.Broken = err.Error()
		w.t.Error(err)
		if results.path == "" {
			w.t.Log(w.transcript())
		}
	}
	if err := results.add(each, w.transcript); err != nil {
		w.t.Error(err)
	}
}

// cpuTime covers this process, and the descendants that have been waited for.
func cpuTime() (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		_ = syscall.Getrusage(who, &usage) // both are valid
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}

package chaos

import (
	"errors"
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

var (
	schedules   = flag.Uint64("schedules", 4, "how many schedules to run")
	firstSeed   = flag.Uint64("first-seed", 1, "the seed of the first schedule")
	resultsPath = flag.String("results", "", "add each result to this file, and skip the seeds that it has")
	batchTime   = flag.Duration("batch-time", 0, "start no schedule after this long")
)

func TestCampaign(t *testing.T) {
	testlab.Once(t, "its schedules choose their own binary")
	t.Parallel()
	began, lab, results := time.Now(), newLab(t, min(6, 1+int(*schedules/20))), loadResults(t, *resultsPath)
	t.Cleanup(func() {
		t.Log(results.summary())
		if seeds := results.broken(); len(seeds) > 0 {
			t.Errorf("these seeds broke a check: %v", seeds)
		}
	})
	for seed := *firstSeed; seed < *firstSeed+*schedules; seed++ {
		if _, done := results.bySeed[seed]; done {
			continue
		}
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			t.Parallel()
			if *batchTime > 0 && time.Since(began) > *batchTime {
				t.Skip("left for the next batch")
			}
			w := lab.newWorld(t, scheduleFor(seed))
			err := errors.New("the schedule could not be played to its end")
			defer func() { // also after a t.Fatal
				if !t.Skipped() {
					w.record(results, seed, err)
				}
			}()
			w.play()
			err = w.check()
		})
	}
}

func (w *world) record(results *results, seed uint64, err error) {
	each := result{Seed: seed, Facts: w.facts()}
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

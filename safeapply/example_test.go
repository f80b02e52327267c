package safeapply_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/safeapply"
)

func Example() {
	runner, err := safeapply.New("infra/prod", &safeapply.Options{
		Output: os.Stdout,
		Policy: safeapply.Policy{MaxDestroy: new(0)},
	})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := safeapply.SignalContext(context.Background())
	defer stop()

	result, err := runner.Run(ctx, nil)
	if incident, ok := errors.AsType[*safeapply.IncidentError](err); ok {
		fmt.Println("page someone about run", incident.RunID)
	} else if err != nil {
		fmt.Println(err)
	} else {
		fmt.Println(result.Outcome, result.Plan.Summary)
	}
}

// One job plans, and another applies what was reviewed.
func ExampleLoadPlan() {
	ctx := context.Background()
	planner, err := safeapply.New("infra/prod", nil)
	if err != nil {
		log.Fatal(err)
	}
	reviewed, err := planner.Plan(ctx, &safeapply.PlanOptions{Out: "prod.tfplan"})
	if err != nil {
		log.Fatal(err)
	}

	// Carry prod.tfplan and prod.tfplan.tfsafe.json to the other job.

	applier, err := safeapply.New("infra/prod", &safeapply.Options{
		Policy: safeapply.Policy{ExpectDigest: reviewed.Digest, MaxAge: 4 * time.Hour},
	})
	if err != nil {
		log.Fatal(err)
	}
	plan, err := safeapply.LoadPlan("prod.tfplan")
	if err != nil {
		log.Fatal(err)
	}
	if _, err = applier.Apply(ctx, plan); errors.Is(err, safeapply.ErrPlanStale) {
		fmt.Println("someone applied in between; plan again")
	}
}

func ExampleRunner_Unlock() {
	ctx := context.Background()
	runner, err := safeapply.New("infra/prod", nil)
	if err != nil {
		log.Fatal(err)
	}
	status, err := runner.Status(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(status)
	if status.Verdict == liveness.Dead {
		// Unlock judges the holder again, and removes no other lock than this one.
		if _, err := runner.Unlock(ctx, safeapply.UnlockRequest{LockID: status.Lock.ID, By: "on-call"}); err != nil {
			log.Fatal(err)
		}
	}
}

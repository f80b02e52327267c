package safeapply_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/store"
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

func ExampleRunner_Run() {
	dir, err := os.MkdirTemp("", "example-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	records, storeErr := store.NewDir(filepath.Join(dir, "records"))
	configErr := os.WriteFile(filepath.Join(dir, "main.tf"), []byte(`resource "terraform_data" "db" {}`), 0o600)
	runner, err := safeapply.New(dir, &safeapply.Options{
		Store:  records,
		Policy: safeapply.Policy{Protected: []string{"terraform_data.db"}},
		Approve: func(_ context.Context, plan *safeapply.Plan) error {
			fmt.Println("approving", plan.Summary)
			return nil
		},
	})
	if err := errors.Join(storeErr, configErr, err); err != nil {
		fmt.Println(err)
		return
	}

	for _, opts := range []*safeapply.PlanOptions{nil, nil, {Destroy: true}} {
		if result, err := runner.Run(context.Background(), opts); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println(result.Outcome)
		}
	}
	// Output:
	// approving 1 to add, 0 to change, 0 to destroy
	// applied
	// no_changes
	// plan refused: it would delete terraform_data.db, which is protected; change the configuration or the policy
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

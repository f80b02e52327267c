package locktimeout_test

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/tfsafe/tfsafe/locktimeout"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "store")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	s, err := store.NewDir(dir)
	if err != nil {
		panic(err)
	}
	history, err := locktimeout.New(s, nil)
	if err != nil {
		panic(err)
	}

	state := statelock.State{Backend: statelock.S3, Location: "example-state/prod.tfstate", Workspace: "default"}
	for _, d := range []time.Duration{20 * time.Second, 83 * time.Minute, 25 * time.Second} {
		if err := history.Record(ctx, state, locktimeout.Sample{Duration: d}); err != nil {
			panic(err)
		}
	}
	r, err := history.Recommend(ctx, state)
	if err != nil {
		panic(err)
	}
	fmt.Println("timeout:", r.Timeout)
	if left, ok := r.Remaining(45 * time.Minute); ok {
		fmt.Println("left after 45 minutes:", left)
	}
	// Output:
	// timeout: 2h4m30s
	// left after 45 minutes: 38m0s
}

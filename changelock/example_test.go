package changelock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// Two pull requests change one database. The first to apply owns it until it is merged.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "store")
	check(err)
	defer os.RemoveAll(dir)
	s, err := store.NewDir(dir)
	check(err)
	locks, err := changelock.New(s, nil)
	check(err)
	// In a real directory: changelock.TargetOf(backend).
	db := changelock.Target{Dir: "envs/db", State: statelock.State{Backend: statelock.S3, Location: "states/db", Workspace: "default"}}

	plan := func(change string) changelock.Generation {
		generation, err := locks.Planned(ctx, change, db)
		check(err)
		return generation
	}
	apply := func(change string, planned changelock.Generation) {
		_, err := locks.Acquire(ctx, change, db, planned)
		if held, ok := errors.AsType[*changelock.HeldError](err); ok {
			fmt.Println(change, "waits for", held.Lock.Change)
		} else if errors.Is(err, changelock.ErrSuperseded) {
			fmt.Println(change, "must plan again")
		} else {
			check(err)
			check(locks.Applied(ctx, change, db)) // once Terraform has applied the plan
			fmt.Println(change, "is applied")
		}
	}

	first, second := plan("#1"), plan("#2")
	apply("#1", first)
	apply("#2", second)
	check(locks.Merged(ctx, "#1"))
	apply("#2", second)
	apply("#2", plan("#2"))
	// Output:
	// #1 is applied
	// #2 waits for #1
	// #2 must plan again
	// #2 is applied
}

func ExampleParseRule() {
	rule, err := changelock.ParseRule("envs/*:dev=none")
	check(err)
	fmt.Printf("%+v\n", rule)
	// Output: {Dir:envs/* Workspace:dev Policy:none}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

package gcslock_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"golang.org/x/oauth2"

	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/gcslock"
)

func ExampleOpener() {
	ctx := context.Background()
	// Or google.DefaultClient, from golang.org/x/oauth2/google.
	client := oauth2.NewClient(ctx, oauth2.StaticTokenSource(&oauth2.Token{AccessToken: os.Getenv("GOOGLE_OAUTH_ACCESS_TOKEN")}))
	open := gcslock.Opener(client) // also fits safeapply.Options.Inspector

	backend, err := statelock.ReadBackend("envs/prod", nil)
	if err != nil {
		log.Fatal(err)
	}
	inspector, err := open(ctx, backend)
	if err != nil {
		log.Fatal(err)
	}
	lock, err := inspector.Inspect(ctx)
	if err != nil {
		log.Fatal(err)
	}
	if lock != nil {
		fmt.Println(lock.Who, "holds lock", lock.ID)
	}
	// Output: ci@runner-7 holds lock 1772600767000000
}

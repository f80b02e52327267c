package hcplock_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"golang.org/x/oauth2"

	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/hcplock"
)

func ExampleOpener() {
	ctx := context.Background()
	client := oauth2.NewClient(ctx, oauth2.StaticTokenSource(&oauth2.Token{AccessToken: os.Getenv("TFE_TOKEN")}))
	open := hcplock.Opener(client) // also fits safeapply.Options.Inspector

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
		fmt.Println(lock.Who, "holds", lock.Path)
	}
	// Output: deployer holds acme/prod
}

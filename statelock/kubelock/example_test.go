package kubelock_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"

	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/kubelock"
)

func ExampleOpener() {
	ctx := context.Background()
	// `kubectl proxy` adds the credentials. With client-go, pass rest.HTTPClientFor(config) and config.Host.
	server := os.Getenv("KUBECTL_PROXY_URL")
	open := kubelock.Opener(http.DefaultClient, server) // also fits safeapply.Options.Inspector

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
	// Output: ci@runner-7 holds lock 3f2a9c1e-77b0-4d5e-8a16-0c9d4e2b7f31
}

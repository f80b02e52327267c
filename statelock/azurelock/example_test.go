package azurelock_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"

	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/azurelock"
)

func ExampleOpener() {
	ctx := context.Background()
	client, err := azblob.NewClientFromConnectionString(os.Getenv("AZURE_STORAGE_CONNECTION_STRING"), nil)
	if err != nil {
		log.Fatal(err)
	}
	open := azurelock.Opener(client) // also fits safeapply.Options.Inspector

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

package s3lock_test

import (
	"context"
	"fmt"
	"log"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/s3lock"
)

func ExampleOpener() {
	ctx := context.Background()
	cfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		log.Fatal(err)
	}
	open := s3lock.Opener(s3.NewFromConfig(cfg), dynamodb.NewFromConfig(cfg)) // also fits safeapply.Options.Inspector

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

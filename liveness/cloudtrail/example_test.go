package cloudtrail_test

import (
	"context"
	"fmt"
	"log"

	"github.com/aws/aws-sdk-go-v2/config"
	awscloudtrail "github.com/aws/aws-sdk-go-v2/service/cloudtrail"

	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/liveness/cloudtrail"
)

func ExampleNew() {
	ctx := context.Background()
	cfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		log.Fatal(err)
	}
	probe, err := cloudtrail.New(awscloudtrail.NewFromConfig(cfg), &cloudtrail.Options{Regions: []string{"eu-west-1", "us-east-1"}})
	if err != nil {
		log.Fatal(err)
	}

	var bare liveness.Holder // no run record, so there is nothing to search by
	e := liveness.Check(ctx, bare, []liveness.Probe{probe}, nil).Evidence[0]
	fmt.Printf("%s: %s\n", e.Verdict, e.Summary)
	// Output: unknown: no run record names the lock; name the holder's IAM user or role session to search for its calls
}

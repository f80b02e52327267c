package s3store_test

import (
	"context"
	"fmt"
	"log"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tfsafe/tfsafe/store/s3store"
)

func ExampleNew() {
	ctx := context.Background()
	cfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		log.Fatal(err)
	}
	s, err := s3store.New(s3.NewFromConfig(cfg), "example-state", "tfsafe", nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(s.List(ctx, "holds"))
}

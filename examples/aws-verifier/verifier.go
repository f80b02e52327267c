package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"

	"github.com/tfsafe/tfsafe/recovery"
)

// A lookup reads one object. Only the error code notFound shows that it is absent.
type lookup struct {
	call, notFound string
	read           func(ctx context.Context, cfg aws.Config, id string) error
}

var lookups = map[string]lookup{
	"aws_iam_role": {"GetRole", "NoSuchEntity", func(ctx context.Context, cfg aws.Config, id string) error {
		_, err := iam.NewFromConfig(cfg).GetRole(ctx, &iam.GetRoleInput{RoleName: &id})
		return err
	}},
	"aws_s3_bucket": {"HeadBucket", "NotFound", func(ctx context.Context, cfg aws.Config, id string) error {
		_, err := s3.NewFromConfig(cfg).HeadBucket(ctx, &s3.HeadBucketInput{Bucket: &id})
		return err
	}},
	"aws_dynamodb_table": {"DescribeTable", "ResourceNotFoundException", func(ctx context.Context, cfg aws.Config, id string) error {
		_, err := dynamodb.NewFromConfig(cfg).DescribeTable(ctx, &dynamodb.DescribeTableInput{TableName: &id})
		return err
	}},
}

// verifier is a [recovery.Verifier], so a Go program can use it without the command around it.
type verifier struct {
	cfg     aws.Config
	account string
}

func (v verifier) Check(ctx context.Context, q recovery.Query) (recovery.Finding, error) {
	lookup, known := lookups[q.Type]
	if !known || q.ID == "" {
		return recovery.Finding{Exists: recovery.Unknown, Detail: "there is no way to look it up"}, nil
	}
	err := lookup.read(ctx, v.cfg, q.ID)
	if err == nil {
		return recovery.Finding{Exists: recovery.Present, Detail: lookup.call + " found it"}, nil
	}
	if failure, ok := errors.AsType[smithy.APIError](err); !ok || failure.ErrorCode() != lookup.notFound {
		return recovery.Finding{}, err
	}
	if err := v.checkAccount(ctx); err != nil {
		return recovery.Finding{}, err
	}
	detail := fmt.Sprintf("%s says %s in account %s, %s", lookup.call, lookup.notFound, v.account, v.cfg.Region)
	return recovery.Finding{Exists: recovery.Absent, Detail: detail}, nil
}

// With another account's credentials every object looks absent, so checkAccount refuses them.
func (v verifier) checkAccount(ctx context.Context) error {
	caller, err := sts.NewFromConfig(v.cfg).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err == nil && aws.ToString(caller.Account) != v.account {
		return fmt.Errorf("it is not in account %s, but EXPECTED_ACCOUNT is %q", aws.ToString(caller.Account), v.account)
	}
	return err
}

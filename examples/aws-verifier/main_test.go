package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	dynamotypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	s3types "github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/s3lock"
	"github.com/tfsafe/tfsafe/store"
)

const motoAccount = "123456789012"

func TestMain(m *testing.M) {
	testlab.Isolate()
	m.Run()
}

// startAWS points the SDK at an emulator with a versioned bucket and a lock table.
func startAWS(t *testing.T) aws.Config {
	t.Setenv("AWS_ENDPOINT_URL", testlab.Moto(t))
	cfg := must(config.LoadDefaultConfig(t.Context()))(t)
	must(s3.NewFromConfig(cfg).CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new("states")}))(t)
	must(s3.NewFromConfig(cfg).PutBucketVersioning(t.Context(), &s3.PutBucketVersioningInput{
		Bucket: new("states"), VersioningConfiguration: &s3types.VersioningConfiguration{Status: s3types.BucketVersioningStatusEnabled},
	}))(t)
	must(dynamodb.NewFromConfig(cfg).CreateTable(t.Context(), &dynamodb.CreateTableInput{
		TableName: new("locks"), BillingMode: dynamotypes.BillingModePayPerRequest,
		KeySchema:            []dynamotypes.KeySchemaElement{{AttributeName: new("LockID"), KeyType: dynamotypes.KeyTypeHash}},
		AttributeDefinitions: []dynamotypes.AttributeDefinition{{AttributeName: new("LockID"), AttributeType: dynamotypes.ScalarAttributeTypeS}},
	}))(t)
	return cfg
}

func TestProgram(t *testing.T) {
	cfg := startAWS(t)
	must(iam.NewFromConfig(cfg).CreateRole(t.Context(), &iam.CreateRoleInput{RoleName: new("deploy"), AssumeRolePolicyDocument: new("{}")}))(t)
	for _, test := range []struct {
		resourceType, id, account string
		want                      recovery.Existence
	}{
		{"aws_iam_role", "deploy", "", recovery.Present},
		{"aws_s3_bucket", "states", "", recovery.Present},
		{"aws_dynamodb_table", "locks", "", recovery.Present},
		{"aws_iam_role", "other", motoAccount, recovery.Absent},
		{"aws_s3_bucket", "other", motoAccount, recovery.Absent},
		{"aws_dynamodb_table", "other", motoAccount, recovery.Absent},
		{"aws_iam_role", "other", "", recovery.Unknown},
		{"aws_iam_role", "other", "999999999999", recovery.Unknown},
		{"aws_iam_role", "", motoAccount, recovery.Unknown},
		{"aws_vpc", "vpc-1", motoAccount, recovery.Unknown},
	} {
		t.Setenv("EXPECTED_ACCOUNT", test.account)
		var out strings.Builder
		var got recovery.Finding
		err := run(t.Context(), strings.NewReader(fmt.Sprintf(`{"type": %q, "id": %q}`, test.resourceType, test.id)), &out)
		if err := errors.Join(err, json.Unmarshal([]byte(out.String()), &got)); err != nil || got.Exists != test.want {
			t.Errorf("%+v: got %+v, with error %v", test, got, err)
		}
	}
}

const awsConfig = `
provider "aws" {
  region                      = "us-east-1"
  s3_use_path_style           = true
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_requesting_account_id  = true
  max_retries                 = 5
  endpoints {
    iam       = "URL"
    s3        = "URL"
    s3control = "URL"
    sts       = "URL"
  }
}
locals {
  trust = jsonencode({ Version = "2012-10-17", Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }] })
}
resource "terraform_data" "base" {}
`

const (
	ciConfig = `
resource "aws_iam_role" "app" {
  name               = "app"
  assume_role_policy = local.trust
  depends_on         = [terraform_data.slow] # so that this apply writes last
}`
	hotfixConfig = `
resource "aws_iam_role" "hotfix" {
  name               = "hotfix"
  assume_role_policy = local.trust
}
resource "aws_s3_bucket" "hotfix" { bucket = "hotfix" }`
)

// A bare terraform force-unlocks a live apply, applies, and is overwritten.
// Nobody kept its log, so the bucket's versions are all there is to go on.
func TestRecoveryWithTheAWSProvider(t *testing.T) {
	testlab.Once(t, "the AWS provider takes many seconds to start, for each command")
	providers, env := testlab.Mirrored(t, "aws")
	t.Setenv("TF_CLI_CONFIG_FILE", env["TF_CLI_CONFIG_FILE"])
	cfg := startAWS(t)
	backend := testlab.S3Block(*cfg.BaseEndpoint, "states", "prod.tfstate", `dynamodb_table = "locks"`)
	testlab.NewStack(t, backend+`resource "terraform_data" "base" {}`).Init().Terraform("apply", "-auto-approve")
	common := backend + providers + strings.ReplaceAll(awsConfig, "URL", *cfg.BaseEndpoint)
	ci, laptop := testlab.NewStack(t, common+testlab.Gated("slow")+ciConfig).Init(), testlab.NewStack(t, common+hotfixConfig).Init()

	options := safeapply.Options{Binary: ci.Binary, Store: must(store.NewDir(t.TempDir()))(t),
		Inspector: s3lock.Opener(s3.NewFromConfig(cfg), dynamodb.NewFromConfig(cfg))}
	options.NoLockDefence = true // or the apply takes its lock back, and there is no incident
	runner := must(safeapply.New(ci.Dir, &options))(t)
	done := make(chan error, 1)
	go func() {
		_, err := runner.Run(t.Context(), nil)
		done <- err
	}()
	testlab.EventuallyDuring(t, "the apply", done, func() bool { return ci.Has("started.slow") })
	laptop.Terraform("force-unlock", "-force", lockID(t.Context(), t, options.Inspector, ci.Dir))
	laptop.Terraform("apply", "-auto-approve")
	ci.Release("slow")
	if err := <-done; !errors.Is(err, safeapply.ErrLockLost) {
		t.Fatalf("the evicted apply returned %v", err)
	}

	ci.Write("hotfix.tf", hotfixConfig)
	r := must(recovery.New(ci.Dir, &recovery.Options{Runner: options, Verifier: verifier{cfg, motoAccount}}))(t)
	expectObjects(t, r, "aws_iam_role.app present managed", "aws_iam_role.hotfix present orphan", "aws_s3_bucket.hotfix present orphan")
	evidence := must(r.Preserve(t.Context()))(t)
	if versions := slices.DeleteFunc(evidence.Files, func(f recovery.EvidenceFile) bool { return f.Kind != recovery.BucketVersion }); len(versions) < 3 {
		t.Errorf("want the base and each writer's version, got %v", versions)
	}

	must(r.Adopt(t.Context(), nil))(t)
	expectObjects(t, r, "aws_iam_role.app present managed", "aws_iam_role.hotfix present managed", "aws_s3_bucket.hotfix present managed")
	if result := must(r.Verify(t.Context(), nil))(t); len(result.Remaining) > 0 || len(result.Lifted) != 1 || len(result.Kept) > 0 {
		t.Errorf("want an empty plan and no hold, got %+v", result)
	}
}

func lockID(ctx context.Context, t *testing.T, open statelock.OpenFunc, dir string) string {
	inspector := must(open(ctx, must(statelock.ReadBackend(dir, nil))(t)))(t)
	return must(inspector.Inspect(ctx))(t).ID
}

func expectObjects(t *testing.T, r *recovery.Reconciler, want ...string) {
	t.Helper()
	report := must(r.Report(t.Context()))(t)
	var got []string
	for _, o := range report.Objects {
		if o.Type != "terraform_data" {
			got = append(got, fmt.Sprint(o.Address, " ", o.Exists, " ", o.Condition))
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) || !strings.Contains(report.Text(), "one writer overwrote another") {
		t.Fatalf("want %q and a fork in:\n%s", want, report.Text())
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

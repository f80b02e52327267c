package awsdoctor

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	dynamotypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	s3types "github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/tfsafe/tfsafe/auto/internal/inspectors"
	"github.com/tfsafe/tfsafe/doctor"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
)

func TestMain(m *testing.M) {
	testlab.Isolate()
	m.Run()
}

func TestADirectoryBucketIsKnownToHaveNoVersions(t *testing.T) {
	settings := map[string]string{"bucket": "states--use1-az4--x-s3", "key": "prod", "region": "us-east-1", "endpoint": "http://" + testlab.RefusingAddress(t)}
	b, err := statelock.NewBackend(statelock.S3, settings, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	if versioned, err := (Storage{}).Versioned(t.Context(), b); versioned || err != nil {
		t.Errorf("got %v, %v", versioned, err)
	}
}

func TestOnMoto(t *testing.T) {
	ctx, endpoint := t.Context(), testlab.Moto(t)
	must := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cfg := aws.Config{Region: "us-east-1", BaseEndpoint: &endpoint, Credentials: credentials.NewStaticCredentialsProvider("test", "test", "")}
	buckets, tables := s3.NewFromConfig(cfg, func(o *s3.Options) { o.UsePathStyle = true }), dynamodb.NewFromConfig(cfg)
	name := aws.String("states")
	must(buckets.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: name}))
	must(tables.CreateTable(ctx, &dynamodb.CreateTableInput{
		TableName: name, BillingMode: dynamotypes.BillingModePayPerRequest,
		KeySchema:            []dynamotypes.KeySchemaElement{{AttributeName: aws.String("LockID"), KeyType: dynamotypes.KeyTypeHash}},
		AttributeDefinitions: []dynamotypes.AttributeDefinition{{AttributeName: aws.String("LockID"), AttributeType: dynamotypes.ScalarAttributeTypeS}},
	}))

	locking := []string{`dynamodb_table = "states"`}
	hasLockFiles := !strings.HasPrefix(testlab.BinaryName(), "terraform-1.")
	if hasLockFiles {
		locking = append(locking, "use_lockfile = true")
	}
	stack := testlab.NewStack(t, testlab.S3Block(endpoint, *name, "prod/db.tfstate", locking...)).Init()
	want := func(want ...string) {
		t.Helper()
		report, err := doctor.Check(ctx, stack.Dir, &doctor.Options{
			Binary: stack.Binary, Storage: Storage{}, Inspector: inspectors.Open, CustomStore: true, Live: true,
		})
		must(nil, err)
		var got []string
		for _, f := range report.Findings {
			if f.Check != doctor.DynamoDBOnly {
				got = append(got, string(f.Severity)+" "+string(f.Check))
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Fatalf("got %+v, want %q", report.Findings, want)
		}
	}
	want("info lock_credentials", "warning encryption", "warning versioning")

	must(buckets.PutBucketVersioning(ctx, &s3.PutBucketVersioningInput{
		Bucket: name, VersioningConfiguration: &s3types.VersioningConfiguration{Status: s3types.BucketVersioningStatusEnabled},
	}))
	must(buckets.PutBucketEncryption(ctx, &s3.PutBucketEncryptionInput{
		Bucket: name, ServerSideEncryptionConfiguration: &s3types.ServerSideEncryptionConfiguration{Rules: []s3types.ServerSideEncryptionRule{
			{ApplyServerSideEncryptionByDefault: &s3types.ServerSideEncryptionByDefault{SSEAlgorithm: s3types.ServerSideEncryptionAes256}},
		}},
	}))
	want("info lock_credentials")

	must(tables.UpdateTimeToLive(ctx, &dynamodb.UpdateTimeToLiveInput{
		TableName: name, TimeToLiveSpecification: &dynamotypes.TimeToLiveSpecification{AttributeName: aws.String("Expires"), Enabled: aws.Bool(true)},
	}))
	must(buckets.PutBucketLifecycleConfiguration(ctx, &s3.PutBucketLifecycleConfigurationInput{
		Bucket: name, LifecycleConfiguration: &s3types.BucketLifecycleConfiguration{Rules: []s3types.LifecycleRule{
			daily(s3types.LifecycleRuleFilter{Prefix: aws.String("prod/db.tfstate.tf")}), daily(s3types.LifecycleRuleFilter{Prefix: aws.String("logs/")}),
		}},
	}))
	var fromRule []string
	if hasLockFiles {
		fromRule = []string{"warning lock_expiry"}
	}
	want(append([]string{"info lock_credentials", "warning lock_expiry"}, fromRule...)...)

	// A question that fails does not hide the answer to another.
	must(tables.DeleteTable(ctx, &dynamodb.DeleteTableInput{TableName: name}))
	b, err := statelock.ReadBackend(stack.Dir, nil)
	must(nil, err)
	if rules, err := (Storage{}).LockExpiries(ctx, b); err == nil || len(rules) != len(fromRule) {
		t.Errorf("without the table: got %q and %v", rules, err)
	}
}

func daily(filter s3types.LifecycleRuleFilter) s3types.LifecycleRule {
	return s3types.LifecycleRule{
		ID: filter.Prefix, Status: s3types.ExpirationStatusEnabled, Filter: &filter,
		Expiration: &s3types.LifecycleExpiration{Days: aws.Int32(1)},
	}
}

func TestWhichRulesExpireALock(t *testing.T) {
	type filter = s3types.LifecycleRuleFilter
	const enabled = s3types.ExpirationStatusEnabled
	for name, test := range map[string]struct {
		rule s3types.LifecycleRule
		want bool
	}{
		"whole bucket":   {daily(filter{}), true},
		"small objects":  {daily(filter{And: &s3types.LifecycleRuleAndOperator{Prefix: aws.String("prod/"), ObjectSizeLessThan: aws.Int64(4096)}}), true},
		"elsewhere":      {daily(filter{And: &s3types.LifecycleRuleAndOperator{Prefix: aws.String("logs/")}}), false},
		"large objects":  {daily(filter{ObjectSizeGreaterThan: aws.Int64(1 << 20)}), false},
		"tagged objects": {daily(filter{Tag: &s3types.Tag{}}), false},
		"disabled":       {s3types.LifecycleRule{Status: s3types.ExpirationStatusDisabled, Expiration: daily(filter{}).Expiration}, false},
		"old versions":   {s3types.LifecycleRule{Status: enabled, NoncurrentVersionExpiration: &s3types.NoncurrentVersionExpiration{}}, false},
		"delete markers": {s3types.LifecycleRule{Status: enabled, Expiration: &s3types.LifecycleExpiration{ExpiredObjectDeleteMarker: aws.Bool(true)}}, false},
	} {
		if got := expires(test.rule, "prod/db.tfstate.tflock"); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestLockKeyFollowsTheWorkspace(t *testing.T) {
	for prefix, want := range map[string]string{"null": "env:/dev/k.tflock", `""`: "dev/k.tflock", `"envs"`: "envs/dev/k.tflock"} {
		stack := testlab.NewStack(t, "")
		stack.Write(".terraform/terraform.tfstate", `{"backend":{"type":"s3","config":{"bucket":"b","key":"k","workspace_key_prefix":`+prefix+`}}}`)
		b, err := statelock.ReadBackend(stack.Dir, &statelock.BackendOptions{Workspace: "dev"})
		if err != nil {
			t.Fatal(err)
		}
		if got := lockKey(b); got != want {
			t.Errorf("prefix %s: got %s, want %s", prefix, got, want)
		}
	}
}

func TestOtherBackendsAreUnsupported(t *testing.T) {
	b, err := statelock.ReadBackend(testlab.Recorded(t, "local", nil), nil)
	if err == nil {
		_, err = Storage{}.Versioned(t.Context(), b)
	}
	if !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
}

package main

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/awslab"
)

// A CI job has been building a database for 45 minutes. Its log is silent, and
// it is a bare terraform on another machine. Only the audit trail shows it alive.
func TestALongSilentApplyIsNotUnlocked(t *testing.T) {
	t.Parallel()
	aws, trail := awslab.Start(t), testlab.StartCloudTrail(t)
	p := &project{Stack: testlab.NewStack(t, aws.Block("prod")), t: t, store: "s3://states/tfsafe"}
	p.Env = []string{"AWS_ENDPOINT_URL=" + aws.URL, "AWS_ENDPOINT_URL_CLOUDTRAIL=" + trail.URL}
	p.tfsafe("init").exits(0)

	began := time.Now().Add(-45 * time.Minute)
	record, err := json.Marshal(map[string]string{
		"ID": "9db590f1", "Operation": "OperationTypeApply", "Who": "ci@runner-7", "Created": began.Format(time.RFC3339),
	})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := aws.Dynamo.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: new("locks"), Item: map[string]types.AttributeValue{
		"LockID": &types.AttributeValueMemberS{Value: "states/prod"}, "Info": &types.AttributeValueMemberS{Value: string(record)},
	}}); err != nil {
		t.Fatal(err)
	}
	const deliveryLag = 5 * time.Minute
	polling := testlab.CloudTrailEvent{Time: began, Service: "rds", Name: "DescribeDBInstances", User: "ci-deploy", ReadOnly: true}
	trail.AddEvery(polling, time.Minute, time.Now().Add(-deliveryLag))

	p.tfsafe("status").exits(0).says("UNKNOWN: ", "cloudtrail: turn it on with --cloudtrail-user NAME")
	status := p.tfsafe("status", "--cloudtrail-user", "ci-deploy").says("ci-deploy called rds:DescribeDBInstances", "age proves nothing", "Next: wait.")
	if got := status.headline(); got != "ALIVE" {
		t.Errorf("the first word is %s", got)
	}

	p.Env = append(p.Env, "TFSAFE_CLOUDTRAIL_USER=ci-deploy")
	p.tfsafe("unlock", "9db590f1", "--by", "on-call", "--attest", "it is over 30 minutes old").exits(6).says("which is alive")
	p.tfsafe("run", "--auto-approve", "--reclaim", "--lock-timeout", "0").exits(3).says("which is alive")
	if got := p.status(); got.Lock.ID != "9db590f1" || got.Verdict != "alive" {
		t.Errorf("got %+v", got)
	}
}

func TestCheckoutsShareAStore(t *testing.T) {
	testlab.Once(t, "it starts every kind of store")
	t.Parallel()
	for name, open := range map[string]func(*project) (store string){
		"directory": func(p *project) string { return p.t.TempDir() },
		"s3": func(p *project) string {
			p.Env = []string{"AWS_ENDPOINT_URL=" + awslab.Start(p.t).URL}
			return "s3://states/tfsafe"
		},
		"postgres": func(p *project) string { return strings.Replace(testlab.Postgres(p.t), "tf@", "tf:hunter22@", 1) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			here := newProject(t, `resource "terraform_data" "a" {}`)
			there := &project{testlab.NewStack(t, here.Read("main.tf")), t, here.backend, t.TempDir()}
			shared := "--store=" + open(here)
			there.Env = here.Env

			here.tfsafe("run", "--auto-approve", "--summary", shared).exits(0).omits("hunter22")
			here.tfsafe("hold", "set", "--by", "dba", "--reason", "failover", shared).exits(0)
			there.tfsafe("run", "--auto-approve", shared).exits(5).says("failover", "1 recorded", "the same flags: --store ").omits("hunter22")
			there.tfsafe("audit").exits(0).says("The audit trail is empty")

			here.backend.SetLock([]byte(`{"ID": "theirs"}`))
			there.tfsafe("status", "--json", shared).exits(0).says("tfsafe unlock theirs", "--store ").omits("hunter22")
		})
	}
}

func TestNothingIsAppliedWithoutTheStore(t *testing.T) {
	t.Parallel()
	p := newProject(t, `resource "terraform_data" "a" {}`)
	p.store = "postgres://tf:hunter22@" + testlab.RefusingAddress(t) + "/records"
	p.tfsafe("run", "--auto-approve", "--json").exits(1).says(`"type":"error"`, "refused").omits("hunter22")
	if p.backend.State() != nil {
		t.Error("it applied")
	}
}

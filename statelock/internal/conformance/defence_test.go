package conformance

import (
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	dynamotypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tfsafe/tfsafe/internal/lockpoll"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/awslab"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/s3lock"
)

type defender interface {
	statelock.Inspector
	lockpoll.Sighter
	statelock.Defender
}

// signature has all that JSON can write in more than one way.
const signature = "run 7, https://ci.test/job?a=1&b=<2> \"é\u2028\b\xff\nDo not force-unlock."

func TestS3Defence(t *testing.T) {
	t.Parallel()
	lab := &awsLab{awslab.Start(t)}
	for name, settings := range map[string][]string{"file": {useFile}, "table": {useTable}, "both": {useFile, useTable}} {
		t.Run(name, func(t *testing.T) {
			if settings[0] == useFile && releasedBefore115() {
				t.Skip("use_lockfile came in 1.10")
			}
			t.Parallel()
			lab.testDefence(t, settings)
		})
	}
	t.Run("a signature racing an unlock", lab.testSignRace)
	t.Run("a retake racing a contender", lab.testRetakeRace)
	t.Run("a lost reply", lab.testLostReply)
	t.Run("a removal racing a signature", lab.testRemoveRace)
	t.Run("ignored conditions", lab.testIgnoredConditions)
	t.Run("headers", lab.testWriteHeaders)
	t.Run("write marks", lab.testWriteMarks)
	t.Run("least privilege", lab.testLeastPrivilege)
	t.Run("endpoint known only to the client", lab.testClientsEndpoint)
}

func (lab *awsLab) testDefence(t *testing.T, settings []string) {
	checkoutWith := func(settings ...string) *checkout {
		return newCheckout(t, backend{
			block: testlab.S3Block(lab.URL, "states", t.Name(), settings...), open: s3lock.Opener(lab.Clients(&http.Client{})),
		})
	}
	ours, theirs, ctx := checkoutWith(settings...), checkoutWith(settings...), t.Context()
	d := ours.inspector(statelock.DefaultWorkspace).(defender)

	holder := ours.hold(statelock.DefaultWorkspace)
	wantError(t, "signing another ID", d.Sign(ctx, "1", signature), statelock.ErrReplaced)
	lock := must(d.Inspect(ctx))(t)
	wantError(t, "signing", d.Sign(ctx, lock.ID, signature), nil)
	wantRefusedWith(theirs, lock.ID, "https://ci.test/job?a=1&b=<2>", "Do not force-unlock.")
	holder.finish()
	wantFree(t, d)
	wantError(t, "signing a released lock", d.Sign(ctx, lock.ID, signature), statelock.ErrNotLocked)

	holder = ours.hold(statelock.DefaultWorkspace)
	lock, mark := must(d.Inspect(ctx))(t), must(d.WriteMark(ctx))(t)
	lock.Info = "taken back; " + signature
	evictors := []*checkout{theirs}
	if len(settings) > 1 {
		evictors = append(evictors, checkoutWith(useFile), checkoutWith(useTable))
	}
	for _, evictor := range evictors {
		evictor.Terraform("force-unlock", "-force", lock.ID)
		if left, err := d.Sight(ctx); err != nil || left.Half != (evictor != theirs) || (left.Lock != nil) != left.Half {
			t.Fatalf("after a force-unlock: %+v, %v", left, err)
		}
		wantError(t, "retaking", d.Retake(ctx, *lock), nil)
		wantWhole(t, d, lock.ID)
		wantRefusedWith(evictor, lock.ID, "taken back")
	}
	if now := must(d.WriteMark(ctx))(t); now != mark {
		t.Errorf("nobody wrote, yet the mark went from %s to %s", mark, now)
	}
	holder.finish()
	wantFree(t, d)
	if must(d.WriteMark(ctx))(t) == mark {
		t.Error("the holder wrote, yet the mark is the same")
	}

	wantError(t, "retaking too late", d.Retake(ctx, *lock), nil)
	wantError(t, "signing that", d.Sign(ctx, lock.ID, signature), nil)
	wantError(t, "removing that", d.Remove(ctx, lock.ID), nil)
	wantFree(t, d)
	lab.wantNoScratch(t)
}

func wantRefusedWith(c *checkout, parts ...string) {
	c.t.Helper()
	apply := c.Start("apply", "-auto-approve", "-no-color")
	code := apply.Wait(c.t)
	for _, part := range parts {
		if code != 1 || !strings.Contains(strings.Join(strings.Fields(apply.Output()), " "), part) {
			c.t.Fatalf("a bare apply was not refused with %q:\n%s", part, apply.Output())
		}
	}
}

func wantWhole(t *testing.T, d defender, id string) {
	t.Helper()
	if seen, err := d.Sight(t.Context()); err != nil || seen.Lock == nil || seen.Half || seen.Lock.ID != id {
		t.Fatalf("got %+v, %v; want all of %s", seen, err, id)
	}
}

func (lab *awsLab) wantNoScratch(t *testing.T) {
	t.Helper()
	objects := must(lab.S3.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: new("states"), Prefix: new(t.Name() + ".tflock.")}))(t)
	items := must(lab.Dynamo.Scan(t.Context(), &dynamodb.ScanInput{
		TableName: new("locks"), FilterExpression: new("begins_with(LockID, :lock)"),
		ExpressionAttributeValues: map[string]dynamotypes.AttributeValue{":lock": &dynamotypes.AttributeValueMemberS{Value: "states/" + t.Name() + "."}},
	}))(t)
	if len(objects.Contents)+len(items.Items) > 0 {
		t.Errorf("%d scratch objects and %d scratch items are left", len(objects.Contents), len(items.Items))
	}
}

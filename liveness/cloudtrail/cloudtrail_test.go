package cloudtrail_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	awscloudtrail "github.com/aws/aws-sdk-go-v2/service/cloudtrail"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/google/go-cmp/cmp"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/liveness/cloudtrail"
	"github.com/tfsafe/tfsafe/statelock"
)

const home = "us-east-1"

var dummyKeys = credentials.NewStaticCredentialsProvider("test", "test", "")

func TestMain(m *testing.M) {
	testlab.Isolate()
	m.Run()
}

// inMemory answers the SDK without a socket, which synctest's clock needs.
type inMemory struct{ http.Handler }

func (h inMemory) Do(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w.Result(), r.Context().Err()
}

func newProbe(t *testing.T, aws http.Handler, opts *cloudtrail.Options) *cloudtrail.Probe {
	t.Helper()
	p, err := cloudtrail.New(awscloudtrail.New(awscloudtrail.Options{Region: home, Credentials: dummyKeys, HTTPClient: inMemory{aws}}), opts)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// withTrail runs test on a fake clock, with a history that enforces AWS's quota.
func withTrail(t *testing.T, test func(*testing.T, *testlab.CloudTrail)) {
	synctest.Test(t, func(t *testing.T) { test(t, &testlab.CloudTrail{Quota: true}) })
}

func ago(minutes int) time.Time { return time.Now().Add(-time.Duration(minutes) * time.Minute) }

// bare took its lock 45 minutes ago.
func bare() liveness.Holder {
	return liveness.Holder{Lock: statelock.Lock{ID: "lock-1", Who: "ci@runner-7", Created: ago(45)}}
}

func run(session liveness.CloudSession) liveness.Holder {
	h := bare()
	h.Run = &liveness.Run{ID: "run-1", Started: h.Lock.Created, Origin: liveness.Origin{Cloud: &session}}
	return h
}

// describe returns a provider's poll, tagged with these runs.
func describe(at time.Time, user string, runs ...string) testlab.CloudTrailEvent {
	e := testlab.CloudTrailEvent{Time: at, Service: "rds", Name: "DescribeDBInstances", User: user, ReadOnly: true, UserAgent: "Terraform/1.15.5"}
	for _, id := range runs {
		e.UserAgent += " " + liveness.UserAgent(id)
	}
	return e
}

func expect(t *testing.T, p liveness.Probe, h liveness.Holder, verdict liveness.Verdict, summary string) liveness.Evidence {
	t.Helper()
	e := liveness.Check(t.Context(), h, []liveness.Probe{p}, nil).Evidence[0]
	if e.Probe != "cloudtrail" || e.Verdict != verdict || !strings.Contains(e.Summary, summary) {
		t.Errorf("got %s, %s: %s\nwant %s: ...%s...", e.Probe, e.Verdict, e.Summary, verdict, summary)
	}
	return e
}

func TestOldLockWithACallEachMinuteIsAlive(t *testing.T) {
	trail := testlab.StartCloudTrail(t)
	h := run(liveness.CloudSession{User: "deploy"})
	last := h.Lock.Created.Add(40 * time.Minute) // the rest is yet to be delivered
	trail.AddEvery(describe(h.Lock.Created, "deploy", "run-1"), time.Minute, last)

	p, err := cloudtrail.New(awscloudtrail.New(awscloudtrail.Options{Region: home, Credentials: dummyKeys, BaseEndpoint: &trail.URL}), nil)
	if err != nil {
		t.Fatal(err)
	}
	e := expect(t, p, h, liveness.Alive, "deploy called rds:DescribeDBInstances")
	if !e.At.Equal(last.Truncate(time.Second)) || e.Subject != liveness.Activity || trail.Requests(home) != 1 {
		t.Errorf("got %+v in %d requests; want the call at %s in one", e, trail.Requests(home), last)
	}
}

func TestVerdicts(t *testing.T) {
	recorded := func() liveness.Holder { return run(liveness.CloudSession{User: "deploy"}) }
	fresh := func() liveness.Holder { h := bare(); h.Lock.Created = ago(2); return h }
	named := cloudtrail.Options{User: "deploy"}
	type event = testlab.CloudTrailEvent
	for _, c := range []struct {
		name    string
		holder  func() liveness.Holder
		opts    cloudtrail.Options
		age     int
		event   event
		verdict liveness.Verdict
		summary string
	}{
		{"just within the window", recorded, cloudtrail.Options{}, 19, event{User: "deploy", UserAgent: "tfsafe-run/run-1"}, liveness.Alive, "19m ago"},
		{
			"just past it", recorded, cloudtrail.Options{}, 21, event{User: "deploy", UserAgent: "tfsafe-run/run-1"},
			liveness.Unknown, "makes none; before that, deploy called",
		},
		{"a wider window", recorded, cloudtrail.Options{Window: time.Hour}, 21, event{User: "deploy", UserAgent: "tfsafe-run/run-1"}, liveness.Alive, "21m ago"},
		{
			"a refused call", recorded, cloudtrail.Options{}, 5, event{User: "deploy", UserAgent: "tfsafe-run/run-1", ErrorCode: "AccessDenied"},
			liveness.Alive, "deploy called",
		},
		{
			"under another role", recorded, cloudtrail.Options{}, 5, event{User: "assumed", UserAgent: "[aws-sdk-go tfsafe-run/run-1]"},
			liveness.Alive, "assumed called",
		},
		{"a shared session", recorded, cloudtrail.Options{}, 5, event{User: "deploy"}, liveness.Unknown, "no call by run run-1 in us-east-1 for 20m"},
		{"another run", recorded, named, 5, event{User: "deploy", UserAgent: "tfsafe-run/run-10"}, liveness.Unknown, "no call by run run-1 or user deploy"},
		{"a run, by its named user", recorded, named, 5, event{User: "deploy"}, liveness.Alive, "deploy called"},
		{"bare", bare, cloudtrail.Options{}, 5, event{User: "deploy"}, liveness.Unknown, "name the holder's IAM user"},
		{"bare, named", bare, named, 5, event{User: "deploy"}, liveness.Alive, "deploy called"},
		{"bare, but someone else", bare, named, 5, event{User: "other"}, liveness.Unknown, "no call by user deploy"},
		{"bare, before its lock", fresh, named, 5, event{User: "deploy"}, liveness.Unknown, "no call by user deploy"},
		{"bare, our own lookup", bare, named, 5, event{User: "deploy", Name: "LookupEvents"}, liveness.Unknown, "no call by user deploy"},
	} {
		t.Run(c.name, func(t *testing.T) {
			withTrail(t, func(t *testing.T, trail *testlab.CloudTrail) {
				c.event.Time = ago(c.age)
				trail.Add(c.event)
				expect(t, newProbe(t, trail, &c.opts), c.holder(), c.verdict, c.summary)
			})
		})
	}
}

func TestPagingKeepsToTheQuotaAcrossConcurrentChecks(t *testing.T) {
	withTrail(t, func(t *testing.T, trail *testlab.CloudTrail) {
		trail.Add(describe(ago(10), "deploy", "run-1"))
		trail.AddEvery(describe(ago(3), "other"), time.Second, ago(0))
		p := newProbe(t, trail, nil)
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() { expect(t, p, run(liveness.CloudSession{}), liveness.Alive, "deploy called") })
		}
		wg.Wait()
		if n := trail.Requests(home); n != 3*4 {
			t.Errorf("three searches of four pages took %d requests", n)
		}
	})
}

func TestBusyAccount(t *testing.T) {
	withTrail(t, func(t *testing.T, trail *testlab.CloudTrail) {
		trail.Add(describe(ago(15), "deploy", "run-1"))
		trail.AddEvery(describe(ago(14), "other"), time.Second, ago(0))
		p := newProbe(t, trail, nil)
		// A search that was cut short must not read as 20 minutes of silence.
		expect(t, p, run(liveness.CloudSession{}), liveness.Unknown, "among the newest 500 events")
		expect(t, p, run(liveness.CloudSession{User: "deploy"}), liveness.Alive, "deploy called")
	})
}

func TestThrottlingIsRetriedAndRefusalIsNotSilence(t *testing.T) {
	withTrail(t, func(t *testing.T, trail *testlab.CloudTrail) {
		trail.Add(describe(ago(5), "deploy"))
		p := newProbe(t, trail, &cloudtrail.Options{User: "deploy"})
		trail.Fail(home, "ThrottlingException", "ThrottlingException")
		expect(t, p, bare(), liveness.Alive, "deploy called")
		trail.Fail(home, "AccessDeniedException")
		expect(t, p, bare(), liveness.Unknown, "AccessDeniedException")
	})
}

func TestOneRegionsCallIsEnough(t *testing.T) {
	withTrail(t, func(t *testing.T, trail *testlab.CloudTrail) {
		call := describe(ago(5), "deploy", "run-1")
		call.Region = "eu-west-1"
		trail.Add(call)
		trail.Fail(home, "AccessDeniedException")
		aws := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.URL.Host, "ap-south-1") {
				<-r.Context().Done()
			}
			trail.ServeHTTP(w, r)
		})
		p := newProbe(t, aws, &cloudtrail.Options{Regions: []string{home, "ap-south-1"}})
		expect(t, p, run(liveness.CloudSession{Region: "eu-west-1"}), liveness.Alive, "deploy called")
	})
}

func TestRecordCannotSendCredentialsElsewhere(t *testing.T) {
	withTrail(t, func(t *testing.T, trail *testlab.CloudTrail) {
		p := newProbe(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Host != "cloudtrail.us-east-1.amazonaws.com" {
				t.Errorf("a request went to %s", r.URL.Host)
			}
			trail.ServeHTTP(w, r)
		}), nil)
		for _, region := range []string{"example.com/", "s3", "cn-north-1", "us-gov-west-1", "us-isob-east-1", "eusc-de-east-1"} {
			expect(t, p, run(liveness.CloudSession{Region: region}), liveness.Unknown, "in us-east-1 for")
		}
	})
}

func TestCalls(t *testing.T) {
	withTrail(t, func(t *testing.T, trail *testlab.CloudTrail) {
		type event = testlab.CloudTrailEvent
		from, to := ago(30), ago(10)
		trail.Add(
			event{Time: ago(31), Service: "ec2", Name: "TooEarly"},
			event{Time: from, Service: "ec2", Name: "CreateVpc", User: "deploy", Resources: []string{"vpc-1"}, UserAgent: "tfsafe-run/outer tfsafe-run/run-1"},
			event{Time: from, Service: "ec2", Name: "CreateSubnet", ErrorCode: "Client.UnauthorizedOperation"},
			event{Time: ago(20), Region: "eu-west-1", Service: "rds", Name: "CreateDBInstance", Parameters: "hunter2"},
			describe(ago(15), "deploy"),
			event{Time: to, Service: "iam", Name: "CreateRole"},
			event{Time: ago(9), Service: "ec2", Name: "TooLate"},
		)
		want := []liveness.Call{
			{Time: from, Service: "ec2", Name: "CreateVpc", User: "deploy", RunID: "run-1", Resources: []string{"vpc-1"}},
			{Time: from, Service: "ec2", Name: "CreateSubnet", Failed: true},
			{Time: ago(20), Service: "rds", Name: "CreateDBInstance"},
			{Time: to, Service: "iam", Name: "CreateRole"},
		}
		p := newProbe(t, trail, &cloudtrail.Options{Regions: []string{home, "eu-west-1", home}})
		if got, err := p.Calls(t.Context(), from, to); err != nil || !cmp.Equal(want, got) {
			t.Errorf("error %v; %s", err, cmp.Diff(want, got))
		}

		trail.Fail(home, "AccessDeniedException")
		if got, err := p.Calls(t.Context(), from, to); err == nil || !strings.Contains(err.Error(), home) || !cmp.Equal(want[2:3], got) {
			t.Errorf("with a region refused: %+v, %v", got, err)
		}
	})
}

func TestCallsStopsAtItsLimitWithTheNewest(t *testing.T) {
	withTrail(t, func(t *testing.T, trail *testlab.CloudTrail) {
		from, to := ago(90), ago(0)
		trail.AddEvery(testlab.CloudTrailEvent{Time: from, Service: "ec2", Name: "CreateTags"}, time.Second, to)
		got, err := newProbe(t, trail, nil).Calls(t.Context(), from, to)
		if !errors.Is(err, cloudtrail.ErrTooManyEvents) || len(got) != 5000 || !got[4999].Time.Equal(to) {
			t.Errorf("got %d calls, %v", len(got), err)
		}
	})
}

func TestNewRefusesBadOptions(t *testing.T) {
	for _, opts := range []*cloudtrail.Options{nil, {Regions: []string{"US East"}}, {Regions: []string{home}, Window: -1}} {
		if _, err := cloudtrail.New(awscloudtrail.New(awscloudtrail.Options{}), opts); err == nil {
			t.Errorf("New accepted %+v, with a client that has no region", opts)
		}
	}
}

func TestSessionIsTheNameThatCloudTrailShows(t *testing.T) {
	for arn, want := range map[string]string{
		"arn:aws:sts::123456789012:assumed-role/deploy/ci@81": "ci@81",
		"arn:aws:iam::123456789012:user/team/deploy":          "deploy",
		"arn:aws:iam::123456789012:root":                      "root",
	} {
		aws := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write([]byte("<GetCallerIdentityResponse><GetCallerIdentityResult><Arn>" + arn + "</Arn></GetCallerIdentityResult></GetCallerIdentityResponse>"))
		})
		got, err := cloudtrail.Session(t.Context(), sts.New(sts.Options{Region: home, Credentials: dummyKeys, HTTPClient: inMemory{aws}}))
		if err != nil || *got != (liveness.CloudSession{User: want, Region: home}) {
			t.Errorf("%s: got %+v, %v", arn, got, err)
		}
	}
}

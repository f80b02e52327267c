package ec2instance_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/liveness/ec2instance"
)

func TestMain(m *testing.M) {
	testlab.Isolate()
	m.Run()
}

func config(endpoint, region string) aws.Config {
	return aws.Config{Region: region, BaseEndpoint: &endpoint, Credentials: credentials.NewStaticCredentialsProvider("test", "test", "")}
}

func expect(t *testing.T, cfg aws.Config, recorded *liveness.Instance, want liveness.Verdict, says string) {
	t.Helper()
	h := liveness.Holder{Run: &liveness.Run{Origin: liveness.Origin{Instance: recorded}}}
	e := liveness.Check(t.Context(), h, []liveness.Probe{ec2instance.New(cfg)}, nil).Evidence[0]
	if e.Verdict != want || e.Probe != "ec2" || want == liveness.Dead && e.Subject != liveness.Machine || !strings.Contains(e.Summary, says) {
		t.Errorf("%+v: got %+v; want %s, with %q", recorded, e, want, says)
	}
}

func TestOnlyATerminatedInstanceIsDead(t *testing.T) {
	moto := testlab.Moto(t)
	machine := testlab.RunInstance(t, moto, "eu-west-1")
	cfg := config(moto, "us-east-1")
	recorded := &liveness.Instance{ID: machine.ID, Region: machine.Region, Account: machine.Account}
	expect(t, cfg, recorded, liveness.Unknown, "is running")
	machine.Stop()
	expect(t, cfg, recorded, liveness.Unknown, "is stopped")
	machine.Terminate()
	expect(t, cfg, recorded, liveness.Dead, "is terminated")

	onlyID := &liveness.Instance{ID: machine.ID}
	expect(t, config(moto, machine.Region), onlyID, liveness.Dead, "is terminated")
	expect(t, cfg, onlyID, liveness.Unknown, "not listed in us-east-1")
	expect(t, config(moto, ""), onlyID, liveness.Unknown, "set AWS_REGION")
	expect(t, cfg, &liveness.Instance{ID: machine.ID, Region: machine.Region, Account: "999999999999"}, liveness.Unknown, "the run's was in 999999999999")
	expect(t, cfg, nil, liveness.Unknown, "no run record")
}

func TestAnswersThatProveNothing(t *testing.T) {
	const listing = `<R><reservationSet><item><instancesSet><item><instanceId>%s</instanceId>` +
		`<instanceState><name>%s</name></instanceState></item></instancesSet></item></reservationSet></R>`
	terminated := fmt.Sprintf(listing, "i-1", "terminated")
	for _, c := range []struct {
		status     int
		body, says string
	}{
		{200, fmt.Sprintf(listing, "i-1", "shutting-down"), "is shutting-down"},
		{200, fmt.Sprintf(listing, "i-2", "terminated"), "not listed"},
		{200, strings.TrimSuffix(terminated, "</R>"), "reading EC2's answer"},
		{503, terminated, "503"},
		{403, `<Response><Errors><Error><Code>UnauthorizedOperation</Code></Error></Errors></Response>`, "UnauthorizedOperation"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}))
		cfg := config(server.URL, "us-east-1")
		expect(t, cfg, &liveness.Instance{ID: "i-1"}, liveness.Unknown, c.says)
		expect(t, cfg, &liveness.Instance{ID: "i-1", Region: "example.test/"}, liveness.Unknown, "not the name of an AWS region")
		server.Close()
		expect(t, cfg, &liveness.Instance{ID: "i-1"}, liveness.Unknown, "could not run")
	}
}

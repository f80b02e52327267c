package auto

import (
	"context"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"

	"github.com/tfsafe/tfsafe/auto/internal/access"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/liveness/ec2instance"
)

func openEC2(ctx context.Context, _ *Wiring, getenv access.Environment) (liveness.Probe, error) {
	cfg, err := access.AWS(ctx, getenv)
	if err != nil {
		return nil, err
	}
	return ec2instance.New(cfg), nil
}

// metadataTimeout is spent in full in a container that is beyond the metadata service's hop limit.
const metadataTimeout = time.Second

// recordInstance completes the origin's instance from the metadata service. It does not wait for
// the probe to be on, since the run that dies is seldom the one that asks. A run does without an answer.
func recordInstance(ctx context.Context, w *Wiring, getenv access.Environment) {
	origin := w.Options.Origin
	if origin == nil {
		origin = new(liveness.DetectOrigin(getenv))
	}
	endpoint := getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT")
	if strings.EqualFold(getenv("AWS_EC2_METADATA_DISABLED"), "true") || endpoint == "" && origin.Instance == nil && !onXenInstance() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, metadataTimeout)
	defer cancel()
	client := imds.New(imds.Options{
		Endpoint: endpoint, ClientEnableState: imds.ClientEnabled, EnableFallback: aws.FalseTernary, Retryer: aws.NopRetryer{},
		// A proxy would answer for its own instance.
		HTTPClient: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}},
	})
	identity, err := client.GetInstanceIdentityDocument(ctx, nil)
	if err != nil || identity.InstanceID == "" {
		return
	}
	origin.Instance = &liveness.Instance{ID: identity.InstanceID, Region: identity.Region, Account: identity.AccountID}
	w.Options.Origin = origin
}

// onXenInstance recognises the older instance types, whose firmware does not give their ID.
func onXenInstance() bool {
	uuid, _ := os.ReadFile("/sys/hypervisor/uuid") // other machines have none
	return strings.HasPrefix(string(uuid), "ec2")
}

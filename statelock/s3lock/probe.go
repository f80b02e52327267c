package s3lock

import (
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tfsafe/tfsafe/internal/backend/address"
)

// Some servers that speak Amazon's protocols ignore a request's condition and
// say nothing. A probe finds out, with requests that must fail, on a scratch
// record beside the lock. It remembers an answer, but not a failure to get one.
type probe struct{ honoured, ignored atomic.Bool }

var errIgnored = errors.New("the server ignores the condition of a request")

func (p *probe) trust() { p.honoured.Store(true) }

func (p *probe) run(try func() error) error {
	switch {
	case p.ignored.Load():
		return errIgnored
	case p.honoured.Load():
		return nil
	}
	err := try()
	if err == nil {
		p.trust()
	} else if errors.Is(err, errIgnored) {
		p.ignored.Store(true)
	}
	return err
}

const (
	scratchRecord = `{"ID":"scratch"}`
	wrongTag      = `"00000000000000000000000000000000"`
)

func scratchName(lock string) string { return lock + ".tfsafe-" + rand.Text() }

// tryWrites is given a write of one record that does not exist yet.
func tryWrites(write func(tag string) error) error {
	// A server that compares tags only where there is a record would let a
	// signature bring a released lock back.
	if err := wantRefusal(write(wrongTag)); err != nil {
		return err
	}
	if err := wantCreated(write(absent)); err != nil {
		return err
	}
	if err := wantRefusal(write(absent)); err != nil {
		return err
	}
	return wantRefusal(write(wrongTag))
}

// wantCreated keeps a probe's errChanged from passing for a change of the lock.
func wantCreated(err error) error {
	if errors.Is(err, errChanged) {
		return errors.New("the server refused to create a record that did not exist")
	}
	return err
}

func wantRefusal(err error) error {
	switch {
	case errors.Is(err, errChanged):
		return nil
	case err == nil, errorCode(err) == "NotImplemented":
		return errIgnored
	}
	return err
}

// cleanUp undoes a write, even if the call that made it has been cancelled.
func cleanUp(ctx context.Context, undo func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	return undo(ctx)
}

// reachesAmazonS3 asks the client, since its endpoint can come from a profile or
// from code as well as from the backend's settings.
func reachesAmazonS3(ctx context.Context, client *s3.Client) bool {
	o := client.Options()
	endpoint, err := o.EndpointResolverV2.ResolveEndpoint(ctx, s3.EndpointParameters{Region: &o.Region, Endpoint: o.BaseEndpoint})
	return err == nil && o.EndpointResolver == nil && address.IsAmazon("s3", endpoint.URI.Host) //nolint:staticcheck // it overrides the other
}

func reachesAmazonDynamoDB(ctx context.Context, client *dynamodb.Client) bool {
	o := client.Options()
	endpoint, err := o.EndpointResolverV2.ResolveEndpoint(ctx, dynamodb.EndpointParameters{Region: &o.Region, Endpoint: o.BaseEndpoint})
	return err == nil && o.EndpointResolver == nil && address.IsAmazon("dynamodb", endpoint.URI.Host) //nolint:staticcheck // it overrides the other
}

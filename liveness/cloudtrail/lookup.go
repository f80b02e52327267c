package cloudtrail

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudtrail"
	"github.com/aws/aws-sdk-go-v2/service/cloudtrail/types"
	"golang.org/x/time/rate"

	"github.com/tfsafe/tfsafe/internal/lazy"
	"github.com/tfsafe/tfsafe/liveness"
)

const (
	pageSize        = 50 // the most that AWS gives
	requestInterval = time.Second / 2
)

// lookup yields a region's matching events, newest first. If they fill more
// than maxPages, it ends with [ErrTooManyEvents].
func (p *Probe) lookup(ctx context.Context, region string, query *cloudtrail.LookupEventsInput, maxPages int) iter.Seq2[liveness.Call, error] {
	limiter, _ := p.limiters.LoadOrStore(region, rate.NewLimiter(rate.Every(requestInterval), 1))
	inRegion := func(o *cloudtrail.Options) {
		o.Region = region
		o.HTTPClient = pacedClient{o.HTTPClient, limiter.(*rate.Limiter)}
	}
	return func(yield func(liveness.Call, error) bool) {
		pages := cloudtrail.NewLookupEventsPaginator(p.client, query, func(o *cloudtrail.LookupEventsPaginatorOptions) { o.Limit = pageSize })
		for read := 0; pages.HasMorePages(); read++ {
			if read == maxPages {
				yield(liveness.Call{}, fmt.Errorf("%s: %w", region, ErrTooManyEvents))
				return
			}
			page, err := pages.NextPage(ctx, inRegion)
			if err != nil {
				yield(liveness.Call{}, fmt.Errorf("looking up events in %s: %w", region, err))
				return
			}
			for _, event := range page.Events {
				if !yield(callOf(event), nil) {
					return
				}
			}
		}
	}
}

// pacedClient sits below the SDK's retries, which count against the quota too.
type pacedClient struct {
	next    cloudtrail.HTTPClient
	limiter *rate.Limiter
}

func (c pacedClient) Do(req *http.Request) (*http.Response, error) {
	if err := c.limiter.Wait(req.Context()); err != nil {
		return nil, err
	}
	return c.next.Do(req)
}

func only(key types.LookupAttributeKey, value string) []types.LookupAttribute {
	return []types.LookupAttribute{{AttributeKey: key, AttributeValue: &value}}
}

// callOf leaves out the request's parameters and response, which can be secret.
func callOf(event types.Event) liveness.Call {
	var detail struct {
		UserAgent string `json:"userAgent"`
		ErrorCode string `json:"errorCode"`
	}
	_ = json.Unmarshal([]byte(aws.ToString(event.CloudTrailEvent)), &detail) // the rest is still worth having
	service, _, _ := strings.Cut(aws.ToString(event.EventSource), ".")
	call := liveness.Call{
		Time:     aws.ToTime(event.EventTime).UTC(),
		Service:  service,
		Name:     aws.ToString(event.EventName),
		User:     aws.ToString(event.Username),
		RunID:    runID(detail.UserAgent),
		ReadOnly: aws.ToString(event.ReadOnly) == "true",
		Failed:   detail.ErrorCode != "",
	}
	for _, resource := range event.Resources {
		if name := aws.ToString(resource.ResourceName); name != "" {
			call.Resources = append(call.Resources, name)
		}
	}
	return call
}

// runTag matches a [liveness.UserAgent]. AWS providers from before April 2024
// turn its slash, and the spaces around it, into hyphens; then only the shape of
// a run's ID shows where it ends. S3 logs the user agent in brackets.
var runTag = lazy.MustCompile(`\b` + strings.TrimSuffix(liveness.UserAgent(""), "/") + `(?:/([^\s\]]+)|-(\d{8}-\d{6}-\d{6}-[0-9a-f]{12}))`)

// runID returns the last run tag in a user agent: a run started by another
// run's provisioner inherits its tag.
func runID(userAgent string) (id string) {
	for _, tag := range runTag().FindAllStringSubmatch(userAgent, -1) {
		id = tag[1] + tag[2]
	}
	return id
}

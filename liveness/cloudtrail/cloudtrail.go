// Package cloudtrail looks for a lock's holder in AWS CloudTrail's event history.
//
// A recent call by the holder makes it Alive, however old its lock and however silent its
// log. But events arrive late, data events are not in the history, and a paused holder
// makes no calls. So silence is Unknown, never Dead.
//
// A tfsafe run's calls are recognised by its [liveness.UserAgent]. For a bare
// terraform, an operator names the user. Only the client's account is searched,
// which needs cloudtrail:LookupEvents and no trail. A [Probe] keeps to AWS's two
// requests a second in each region, but cannot limit the account's other callers.
package cloudtrail

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/cloudtrail"

	"github.com/tfsafe/tfsafe/internal/lazy"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/liveness/internal/holder"
)

const (
	defaultWindow = 20 * time.Minute
	// probePages lets three searches of a region finish within [liveness.DefaultTimeout].
	probePages = 10
)

var (
	// A region becomes part of a host name, and may come from a run record.
	regionName = lazy.MustCompile(`^[a-z]{2,4}(-[a-z]+)+-\d+$`)
	// partition matches the regions that have domains and credentials of their own.
	partition = lazy.MustCompile(`^(cn|eusc|[a-z]+-gov|[a-z]+-iso[a-z]*)-`)
)

// Options adjust [New].
type Options struct {
	// User is the IAM user or role session name that an operator believes to
	// be the holder's. Any call under that name counts, so name one that
	// nothing else is using.
	User string
	// Regions are searched at the same time, along with the one in a run's
	// record. The default is the client's. Most global services, IAM among
	// them, log in us-east-1.
	Regions []string
	// Window is how long a call counts as a sign of life. It must cover CloudTrail's delivery
	// lag plus the longest that an apply goes without a call. The default is 20 minutes: 15
	// for the lag, and 5 for the gap.
	Window time.Duration
}

// A Probe is a [liveness.Probe] and a [liveness.Trail] for AWS.
type Probe struct {
	client   *cloudtrail.Client
	user     string
	regions  []string
	window   time.Duration
	limiters sync.Map // region to *rate.Limiter
}

// New returns a probe that asks through client. It makes no request. opts may be nil.
func New(client *cloudtrail.Client, opts *Options) (*Probe, error) {
	if client == nil {
		return nil, errors.New("a CloudTrail probe needs a client")
	}
	opts = cmp.Or(opts, &Options{})
	if opts.Window < 0 {
		return nil, errors.New("the CloudTrail window must not be negative")
	}
	regions := slices.Compact(slices.Sorted(slices.Values(opts.Regions)))
	if len(regions) == 0 {
		regions = []string{client.Options().Region}
	}
	for _, region := range regions {
		if !regionName().MatchString(region) {
			return nil, fmt.Errorf("%q is not an AWS region; name one to search, such as us-east-1", region)
		}
	}
	return &Probe{client: client, user: opts.User, regions: regions, window: cmp.Or(opts.Window, defaultWindow)}, nil
}

// Probe implements [liveness.Probe].
func (p *Probe) Probe(ctx context.Context, h liveness.Holder) (liveness.Evidence, error) {
	e := liveness.Evidence{Probe: "cloudtrail", Subject: liveness.Activity, Verdict: liveness.Unknown}
	if h.Run == nil && p.user == "" {
		e.Summary = "no run record names the lock; name the holder's IAM user or role session to search for its calls"
		return e, nil
	}
	regions := p.regionsFor(h)
	window := plain.Duration(p.window)
	recent := time.Now().Add(-p.window)
	seen := p.searchRegions(ctx, regions, h, recent)

	where := strings.Join(regions, ", ")
	switch {
	case seen.last.Time.After(recent):
		e.Verdict = liveness.Alive
		e.At = seen.last.Time
		e.Summary = describe(seen.last)
	case seen.err != nil:
		return e, seen.err
	case seen.partial:
		e.Summary = fmt.Sprintf("no call by %s among the newest %d events in %s, which cover less than %s; name its user to narrow the search",
			p.holderName(h), probePages*pageSize, where, window)
	default:
		e.Summary = fmt.Sprintf("no call by %s in %s for %s, which proves nothing: events arrive late, and a paused holder makes none",
			p.holderName(h), where, window)
		if !seen.last.Time.IsZero() {
			e.Summary += "; before that, " + describe(seen.last)
		}
	}
	return e, nil
}

// regionsFor adds the region that h recorded, unless that would take our
// credentials outside their partition.
func (p *Probe) regionsFor(h liveness.Holder) []string {
	cloud := holder.Origin(h).Cloud
	if cloud == nil || slices.Contains(p.regions, cloud.Region) || !regionName().MatchString(cloud.Region) ||
		partition().FindString(cloud.Region) != partition().FindString(p.regions[0]) {
		return p.regions
	}
	return slices.Concat(p.regions, []string{cloud.Region})
}

func (p *Probe) holderName(h liveness.Holder) string {
	var names []string
	if h.Run != nil {
		names = append(names, "run "+h.Run.ID)
	}
	if p.user != "" {
		names = append(names, "user "+p.user)
	}
	return strings.Join(names, " or ")
}

func describe(c liveness.Call) string {
	return fmt.Sprintf("%s called %s:%s at %s, %s ago", cmp.Or(c.User, "the holder"), c.Service, c.Name,
		c.Time.Format(time.RFC3339), plain.Duration(max(0, time.Since(c.Time)).Round(time.Second)))
}

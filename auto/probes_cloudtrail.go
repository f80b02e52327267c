package auto

import (
	"cmp"
	"context"
	"errors"
	"time"

	awscloudtrail "github.com/aws/aws-sdk-go-v2/service/cloudtrail"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/tfsafe/tfsafe/auto/internal/access"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/liveness/cloudtrail"
)

const sessionTimeout = 10 * time.Second

var errNoRegion = errors.New("there is no AWS region; set AWS_REGION, turn this probe off, or name a region to search")

// openCloudTrail also sets w.Trail and, unless w has an origin already, one that names our AWS session.
func (p *Probes) openCloudTrail(ctx context.Context, w *Wiring, getenv access.Environment) (liveness.Probe, error) {
	cfg, err := access.AWS(ctx, getenv)
	if err != nil {
		return nil, err
	}
	if len(p.CloudTrailRegions) > 0 {
		cfg.Region = cmp.Or(cfg.Region, p.CloudTrailRegions[0])
	}
	if cfg.Region == "" {
		return nil, errNoRegion
	}
	opts := &cloudtrail.Options{User: p.CloudTrailUser, Regions: p.CloudTrailRegions, Window: p.CloudTrailWindow}
	probe, err := cloudtrail.New(awscloudtrail.NewFromConfig(cfg), opts)
	if err != nil {
		return nil, err
	}
	w.Trail = probe
	if w.Options.Origin != nil {
		return probe, nil
	}
	ctx, cancel := context.WithTimeout(ctx, sessionTimeout)
	defer cancel()
	// The session only speeds up a later search, so a run does without it.
	if session, _ := cloudtrail.Session(ctx, sts.NewFromConfig(cfg)); session != nil {
		w.Options.Origin = new(liveness.DetectOrigin(getenv))
		w.Options.Origin.Cloud = session
	}
	return probe, nil
}

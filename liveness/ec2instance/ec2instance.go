// Package ec2instance asks EC2 about the instance on which a lock's holder ran.
//
// The holder is Dead if its run record names an instance that EC2 reports as terminated,
// which covers any pod or job on it. Everything else is Unknown. A stopped instance may
// be hibernating, and a running one says nothing about Terraform. EC2 forgets a terminated
// instance after about an hour, and then answers as it does for one in another account.
//
// The credentials need ec2:DescribeInstances.
package ec2instance

import (
	"cmp"
	"context"
	"fmt"
	"regexp"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/liveness/internal/holder"
)

// regionName keeps a run record from choosing the host that a signed request goes to.
var regionName = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-\d+$`)

// New returns a probe that asks with cfg's credentials and endpoint. It asks in the
// region that the run recorded, or else in cfg's. It makes no request.
func New(cfg aws.Config) liveness.Probe {
	return liveness.ProbeFunc(func(ctx context.Context, h liveness.Holder) (liveness.Evidence, error) {
		e, err := judge(ctx, cfg, holder.Origin(h).Instance)
		e.Probe, e.Subject = "ec2", liveness.Machine
		return e, err
	})
}

func judge(ctx context.Context, cfg aws.Config, recorded *liveness.Instance) (liveness.Evidence, error) {
	if recorded == nil {
		return unknown("no run record names an EC2 instance"), nil
	}
	id := recorded.ID
	cfg.Region = cmp.Or(recorded.Region, cfg.Region)
	if cfg.Region == "" {
		return unknown("the run record does not say which region instance %s is in; set AWS_REGION", id), nil
	}
	if !regionName.MatchString(cfg.Region) {
		return unknown("%q is not the name of an AWS region", cfg.Region), nil
	}
	found, err := describe(ctx, cfg, id)
	switch {
	case err != nil:
		return liveness.Evidence{}, fmt.Errorf("describing instance %s in %s: %w", id, cfg.Region, err)
	case found == nil:
		return unknown("instance %s is not listed in %s: it ended over an hour ago, or is in another region or account (the run's was %s)",
			id, cfg.Region, cmp.Or(recorded.Account, "not recorded")), nil
	case recorded.Account != "" && found.account != recorded.Account:
		return unknown("instance %s is in account %s, but the run's was in %s", id, found.account, recorded.Account), nil
	case found.state != "terminated":
		return unknown("instance %s is %s, which does not show whether Terraform has ended", id, found.state), nil
	}
	return liveness.Evidence{Verdict: liveness.Dead, Summary: fmt.Sprintf("EC2 reports that instance %s in %s is terminated", id, cfg.Region)}, nil
}

func unknown(format string, args ...any) liveness.Evidence {
	return liveness.Evidence{Verdict: liveness.Unknown, Summary: fmt.Sprintf(format, args...)}
}

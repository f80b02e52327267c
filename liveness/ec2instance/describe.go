package ec2instance

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

const maxResponse = 1 << 20

type instance struct{ account, state string }

// A response is the part of DescribeInstances' answer, or of its error, that the probe reads.
type response struct {
	Reservations []struct {
		Owner     string `xml:"ownerId"`
		Instances []struct {
			ID    string `xml:"instanceId"`
			State string `xml:"instanceState>name"`
		} `xml:"instancesSet>item"`
	} `xml:"reservationSet>item"`
	ErrorCode string `xml:"Errors>Error>Code"`
}

// describe returns nil if EC2 does not list the instance. It signs the one request
// itself, since the SDK's EC2 client is very large.
func describe(ctx context.Context, cfg aws.Config, id string) (*instance, error) {
	req, err := newRequest(ctx, cfg, id)
	if err != nil {
		return nil, err
	}
	resp, err := cmp.Or[aws.HTTPClient](cfg.HTTPClient, http.DefaultClient).Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	var answer response
	err = xml.NewDecoder(io.LimitReader(resp.Body, maxResponse)).Decode(&answer)
	switch {
	case answer.ErrorCode == "InvalidInstanceID.NotFound":
		return nil, nil
	case resp.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("EC2 answered %s; check that the credentials allow ec2:DescribeInstances", cmp.Or(answer.ErrorCode, resp.Status))
	case err != nil:
		return nil, fmt.Errorf("reading EC2's answer: %w", err)
	}
	for _, reservation := range answer.Reservations {
		for _, listed := range reservation.Instances {
			if listed.ID == id {
				return &instance{reservation.Owner, listed.State}, nil
			}
		}
	}
	return nil, nil
}

func newRequest(ctx context.Context, cfg aws.Config, id string) (*http.Request, error) {
	if cfg.Credentials == nil {
		return nil, errors.New("there are no AWS credentials")
	}
	credentials, err := cfg.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, err
	}
	body := url.Values{"Action": {"DescribeInstances"}, "Version": {"2016-11-15"}, "InstanceId.1": {id}}.Encode()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint(ctx, cfg), strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte(body)))
	return req, v4.NewSigner().SignHTTP(ctx, credentials, req, hash, "ec2", cfg.Region, time.Now())
}

// An endpointSource is a source of configuration that names endpoints, as the SDK's clients see it.
type endpointSource interface {
	GetServiceBaseEndpoint(ctx context.Context, service string) (string, bool, error)
}

func endpoint(ctx context.Context, cfg aws.Config) string {
	for _, source := range cfg.ConfigSources {
		if source, ok := source.(endpointSource); ok {
			if named, found, err := source.GetServiceBaseEndpoint(ctx, "EC2"); found && err == nil {
				return named
			}
		}
	}
	standard := "https://ec2." + cfg.Region + ".amazonaws.com"
	if strings.HasPrefix(cfg.Region, "cn-") {
		standard += ".cn"
	}
	return cmp.Or(aws.ToString(cfg.BaseEndpoint), standard)
}

// Package kubelock inspects and removes the lock of Terraform's kubernetes
// backend, which is a Lease.
//
// A removal is conditional on the Lease's resourceVersion, so it cannot take
// the next holder's lock. It does not stop the holder, which can still write
// state. Terraform gives the Lease no duration, and this package adds none.
package kubelock

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/tfsafe/tfsafe/internal/backend/address"
	"github.com/tfsafe/tfsafe/internal/httpapi"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/internal/adapter"
)

// Opener returns the [statelock.OpenFunc] for kubernetes backends. server is the
// URL of the backend's own cluster, and client carries the credentials: with
// client-go, they are config.Host and rest.HTTPClientFor(config).
func Opener(client *http.Client, server string) statelock.OpenFunc {
	return func(_ context.Context, b *statelock.Backend) (statelock.Inspector, error) {
		if err := adapter.Accept(b, statelock.Kubernetes); err != nil {
			return nil, err
		}
		if client == nil || server == "" {
			return nil, errors.New("kubelock.Opener needs an HTTP client and the API server's URL")
		}
		namespace, secret := address.KubernetesSecret(b)
		name := "lock-" + secret
		return &inspector{client: client, name: name, url: fmt.Sprintf("%s/apis/coordination.k8s.io/v1/namespaces/%s/leases/%s",
			strings.TrimRight(server, "/"), url.PathEscape(namespace), url.PathEscape(name))}, nil
	}
}

type inspector struct {
	client    *http.Client
	name, url string
}

func (i *inspector) Inspect(ctx context.Context) (*statelock.Lock, error) {
	lease, err := i.read(ctx)
	if err != nil {
		return nil, err
	}
	return lease.lock(), nil
}

func (i *inspector) Remove(ctx context.Context, id string) error {
	lease, err := i.read(ctx)
	if err != nil {
		return err
	}
	if err := adapter.Expect(lease.lock(), id); err != nil {
		return err
	}
	// An update, since that is the verb that Terraform's role is sure to have.
	released, err := lease.released()
	if err != nil {
		return err
	}
	reply, err := httpapi.Send(ctx, i.client, http.MethodPut, i.url, http.Header{"Content-Type": {"application/json"}}, released)
	switch status := httpapi.Status(err); {
	case status == http.StatusConflict, status == http.StatusNotFound:
		return adapter.Refused(ctx, i, id, err)
	case err != nil:
		return fmt.Errorf("updating the Lease %q: %w", i.name, err)
	}
	_ = reply.Body.Close()
	return nil
}

// read returns an empty lease if there is none.
func (i *inspector) read(ctx context.Context) (*lease, error) {
	var l lease
	err := httpapi.GetJSON(ctx, i.client, i.url, &l.whole)
	if i.isMissing(err) {
		return &l, nil
	}
	if err == nil && (json.Unmarshal(l.whole, &l) != nil || l.Kind != "Lease" || l.Metadata.ResourceVersion == "") {
		err = errors.New("the answer is not a Lease; check the API server's address")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the Lease %q: %w", i.name, err)
	}
	return &l, nil
}

// isMissing reports whether the API server itself said that this Lease does not exist. Any
// other 404 proves nothing.
func (i *inspector) isMissing(err error) bool {
	answer, ok := errors.AsType[*httpapi.StatusError](err)
	var status struct{ Details struct{ Name string } }
	return ok && answer.Status == http.StatusNotFound && json.Unmarshal(answer.Body, &status) == nil && status.Details.Name == i.name
}

// Package hcplock inspects the workspace lock of HCP Terraform and Terraform
// Enterprise, for the cloud block and the remote backend.
//
// The API's force-unlock names no lock, and frees whoever holds the workspace at that
// moment. So this package never removes a lock.
//
// The service stores no record, so a lock's ID is that of the run, user or team
// that holds it. Two locks taken one after the other by the same user or team,
// as in local execution, cannot be told apart.
package hcplock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/backend/address"
	"github.com/tfsafe/tfsafe/internal/httpapi"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/internal/adapter"
)

// Opener returns the [statelock.OpenFunc] for cloud blocks and remote backends.
// client carries the API token, as one from golang.org/x/oauth2 does. Requests
// go to the backend's hostname.
func Opener(client *http.Client) statelock.OpenFunc {
	return func(_ context.Context, b *statelock.Backend) (statelock.Inspector, error) {
		if err := adapter.Accept(b, statelock.Cloud, statelock.Remote); err != nil {
			return nil, err
		}
		if client == nil {
			return nil, errors.New("hcplock.Opener needs an HTTP client")
		}
		workspace, err := address.HCP(b, b.Type() == statelock.Cloud)
		if err != nil {
			return nil, err
		}
		return &inspector{client: client, workspace: workspace}, nil
	}
}

type inspector struct {
	client    *http.Client
	workspace address.HCPWorkspace
}

// A resource has the fields that we read of a workspace, run, user or team.
type resource struct {
	ID, Type   string
	Attributes struct {
		Locked         *bool
		LockedReason   string `json:"locked-reason"`
		Name, Username string
		Status         string
		CreatedAt      time.Time `json:"created-at"`
	}
	Relationships struct {
		LockedBy struct{ Data struct{ ID, Type string } } `json:"locked-by"`
	}
}

func (i *inspector) Inspect(ctx context.Context) (*statelock.Lock, error) {
	lock, _, err := i.read(ctx)
	return lock, err
}

func (i *inspector) Remove(ctx context.Context, id string) error {
	lock, byRun, err := i.read(ctx)
	if err != nil {
		return err
	}
	if err := adapter.Expect(lock, id); err != nil {
		return err
	}
	if byRun {
		return fmt.Errorf("%w: a run holds it; wait for that run, or cancel it at %s", statelock.ErrNotRemovable, i.page("runs", id))
	}
	return fmt.Errorf("%w: the service cannot unlock one holder only; ask %q to unlock it at %s",
		statelock.ErrNotRemovable, cmp.Or(lock.Who, "an administrator"), i.page("settings", "lock"))
}

func (i *inspector) read(ctx context.Context) (lock *statelock.Lock, byRun bool, err error) {
	name := i.workspace.Organization + "/" + i.workspace.Name
	workspace, err := i.get(ctx, "organizations", i.workspace.Organization, "workspaces", i.workspace.Name)
	switch {
	case httpapi.Status(err) == http.StatusNotFound:
		return nil, false, fmt.Errorf("workspace %q does not exist, or the token cannot read it: %w", name, err)
	case err != nil:
		return nil, false, fmt.Errorf("reading workspace %q: %w", name, err)
	case workspace.Attributes.Locked == nil:
		return nil, false, fmt.Errorf("the answer says nothing of workspace %q's lock; check the backend's hostname", name)
	case !*workspace.Attributes.Locked:
		return nil, false, nil
	}
	holder := workspace.Relationships.LockedBy.Data
	lock = &statelock.Lock{ID: cmp.Or(holder.ID, name), Who: holder.ID, Path: name, Info: workspace.Attributes.LockedReason}
	if holder.ID == "" {
		return lock, false, nil
	}
	// The lock is certain even if the token may not read its holder.
	details, _ := i.get(ctx, holder.Type, holder.ID)
	if holder.Type != "runs" {
		lock.Who = cmp.Or(details.Attributes.Username, details.Attributes.Name, holder.ID)
		return lock, false, nil
	}
	lock.Created = details.Attributes.CreatedAt
	lock.Info = strings.TrimSpace(details.Attributes.Status + " " + i.page("runs", holder.ID))
	return lock, true, nil
}

func (i *inspector) get(ctx context.Context, path ...string) (resource, error) {
	var document struct{ Data resource }
	err := httpapi.GetJSON(ctx, i.client, i.url("api/v2", path...), &document)
	return document.Data, err
}

// page returns the address of one of the workspace's pages in the web interface.
func (i *inspector) page(section, name string) string {
	return i.url("app", i.workspace.Organization, "workspaces", i.workspace.Name, section, name)
}

func (i *inspector) url(root string, segments ...string) string {
	link := "https://" + i.workspace.Host + "/" + root
	for _, segment := range segments {
		link += "/" + url.PathEscape(segment)
	}
	return link
}

package gcslock

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/tfsafe/tfsafe/statelock/internal/adapter"
)

// A bucket is three calls of Cloud Storage's JSON API.
type bucket struct {
	client  *http.Client
	objects string // the collection's URL
}

type generations bool

const (
	liveOnly       generations = false
	noncurrentAlso generations = true
)

// list returns generations of the object with exactly this name.
func (b bucket) list(ctx context.Context, name string, which generations) ([]adapter.Listed, error) {
	var listed []adapter.Listed
	query := url.Values{"prefix": {name}, "versions": {strconv.FormatBool(bool(which))}}
	for {
		var page struct {
			Kind, NextPageToken string
			Items               []struct {
				Name, Generation string
				Size             int64 `json:",string"`
				TimeCreated      time.Time
			}
		}
		if err := adapter.GetJSON(ctx, b.client, b.objects+"?"+query.Encode(), &page); err != nil {
			return nil, err
		}
		if page.Kind != "storage#objects" {
			return nil, errors.New("the answer is not a list of objects; check storage_custom_endpoint")
		}
		for _, item := range page.Items {
			if item.Name == name {
				listed = append(listed, adapter.Listed{ID: item.Generation, Modified: item.TimeCreated, Size: item.Size})
			}
		}
		if page.NextPageToken == "" {
			return listed, nil
		}
		query.Set("pageToken", page.NextPageToken)
	}
}

func (b bucket) download(ctx context.Context, name, generation string, header http.Header) (io.ReadCloser, error) {
	return adapter.Send(ctx, b.client, http.MethodGet, b.object(name, url.Values{"alt": {"media"}, "generation": {generation}}), header, nil)
}

func (b bucket) deleteIf(ctx context.Context, name, generation string) error {
	body, err := adapter.Send(ctx, b.client, http.MethodDelete, b.object(name, url.Values{"ifGenerationMatch": {generation}}), nil, nil)
	if err == nil {
		_ = body.Close()
	}
	return err
}

func (b bucket) object(name string, query url.Values) string {
	return b.objects + "/" + url.PathEscape(name) + "?" + query.Encode()
}

package gcsstore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/tfsafe/tfsafe/internal/gcs"
	"github.com/tfsafe/tfsafe/internal/httpapi"
	"github.com/tfsafe/tfsafe/store"
	"github.com/tfsafe/tfsafe/store/internal/objects"
)

const writeIDField = "tfsafe-write"

// gcsBucket is an [objects.Bucket] in Cloud Storage.
type gcsBucket struct {
	api  gcs.Bucket
	name string
}

func (b gcsBucket) Read(ctx context.Context, name string) ([]byte, store.Version, error) {
	body, generation, err := b.api.Download(ctx, name, "")
	if httpapi.Status(err) == http.StatusNotFound {
		err = cmp.Or(b.checkExists(ctx, name, err), store.ErrNotFound)
	}
	if err != nil {
		return nil, store.Absent, err
	}
	defer body.Close()
	value, err := io.ReadAll(body)
	return value, store.Version(generation), err
}

func (b gcsBucket) Write(ctx context.Context, name string, value []byte, expected store.Version, writeID string) (store.Version, error) {
	// Should the object ever be public, caches would otherwise serve it for an hour.
	object := gcs.Object{Name: name, CacheControl: "no-store", Metadata: map[string]string{writeIDField: writeID}}
	generation, err := b.api.Upload(ctx, object, value, string(expected))
	return store.Version(generation), writeError(err)
}

func (b gcsBucket) LastWrite(ctx context.Context, name string) (string, store.Version, error) {
	object, err := b.api.Stat(ctx, name)
	return object.Metadata[writeIDField], store.Version(object.Generation), err
}

func (b gcsBucket) Remove(ctx context.Context, name string, expected store.Version) error {
	err := b.api.Delete(ctx, name, string(expected))
	if httpapi.Status(err) == http.StatusNotFound {
		return cmp.Or(b.checkExists(ctx, name, err), store.ErrConflict)
	}
	return writeError(err)
}

func (b gcsBucket) Page(ctx context.Context, prefix, token string) (names []string, next string, _ error) {
	page, next, err := b.api.Page(ctx, gcs.Query{Prefix: prefix}, token)
	for _, object := range page {
		names = append(names, object.Name)
	}
	return names, next, err
}

func (b gcsBucket) Denied(_ string, err error) *store.DeniedError {
	refusal, ok := errors.AsType[*httpapi.StatusError](err)
	// A retention policy or a closed billing account gets 403 as well.
	if !ok || refusal.Status != http.StatusForbidden || refusal.Code != "forbidden" && refusal.Code != "" {
		return nil
	}
	return &store.DeniedError{Err: err, Step: "give these credentials this role on gs://" + b.name, Grant: "roles/storage.objectUser"}
}

// checkExists returns nil if a 404 was about the object. A mistyped bucket or
// endpoint gets one too, and must not pass for a store with no holds in it.
func (b gcsBucket) checkExists(ctx context.Context, name string, notFound error) error {
	if refusal, ok := errors.AsType[*httpapi.StatusError](notFound); ok && bytes.Contains(refusal.Body, []byte("No such object")) {
		return nil
	}
	_, _, err := b.Page(ctx, name, "") // the wording is not promised, and a listing is
	return err
}

func writeError(err error) error {
	refusal, ok := errors.AsType[*httpapi.StatusError](err)
	switch {
	case !ok:
		return err
	case refusal.Status == http.StatusTooManyRequests:
		return objects.Throttled(err)
	// A request that breaks an organisation's policy gets 412 as well.
	case refusal.Status == http.StatusPreconditionFailed && (refusal.Code == "conditionNotMet" || refusal.Code == ""):
		return store.ErrConflict
	}
	return err
}

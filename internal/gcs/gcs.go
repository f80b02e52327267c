// Package gcs is the part of Cloud Storage's JSON API that tfsafe uses. It
// makes one try at each request, and a refusal is a [*httpapi.StatusError].
package gcs

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"net/url"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/httpapi"
)

// ErrNotStorage means that something else answered, such as a proxy's sign-in page.
var ErrNotStorage = errors.New("the answer is not Cloud Storage's; check the endpoint and any proxy")

// A Bucket is a client for one bucket.
type Bucket struct {
	// CustomerKey is the AES-256 key of the objects that are uploaded and downloaded, if they have one.
	CustomerKey []byte
	// KMSKey names the Cloud KMS key for uploads, if it is not the bucket's default.
	KMSKey string

	client           *http.Client
	objects, uploads string // the collections' URLs
}

// NewBucket returns a client whose credentials are in client. endpoint is the
// base URL of the JSON API, or "" for Google's.
func NewBucket(client *http.Client, endpoint, name string) (Bucket, error) {
	endpoint = strings.TrimRight(cmp.Or(endpoint, "https://storage.googleapis.com/storage/v1"), "/")
	endpoint = strings.TrimSuffix(endpoint, "/b") // the form in Terraform's documentation
	api, err := url.Parse(endpoint)
	if err != nil {
		return Bucket{}, errors.New("the Cloud Storage endpoint is not a URL")
	}
	// A redirect turns DELETE into GET, so a sign-in page's 200 would pass for a deletion.
	direct := *client
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	collection := "/b/" + url.PathEscape(name) + "/o"
	return Bucket{
		client:  &direct,
		objects: endpoint + collection,
		uploads: api.Scheme + "://" + api.Host + "/upload/storage/v1" + collection,
	}, nil
}

// An Object is part of the API's object resource.
type Object struct {
	Name         string            `json:"name"`
	Generation   string            `json:"generation,omitempty"`
	Size         int64             `json:"size,string,omitempty"`
	Created      time.Time         `json:"timeCreated,omitzero"`
	SoftDeleted  time.Time         `json:"softDeleteTime,omitzero"`
	CacheControl string            `json:"cacheControl,omitempty"`
	Metadata     map[string]string `json:"metadata,omitempty"`
}

// A Query chooses the objects of a listing.
type Query struct {
	Prefix string
	// Shallow leaves out the names that have a slash after the prefix.
	Shallow bool
	// Versions includes past generations.
	Versions bool
	// SoftDeleted lists only the generations that are soft-deleted. It cannot go with Versions.
	SoftDeleted bool
}

// Page lists from a token, which is empty before the first page and after the last.
func (b Bucket) Page(ctx context.Context, q Query, token string) (objects []Object, next string, _ error) {
	query := url.Values{"prefix": {q.Prefix}, "fields": {"kind,nextPageToken,items(name,generation,size,timeCreated)"}}
	if q.Shallow {
		query.Set("delimiter", "/")
	}
	if q.Versions {
		query.Set("versions", "true")
	}
	if q.SoftDeleted {
		query.Set("softDeleted", "true")
		query.Set("fields", "kind,nextPageToken,items(name,generation,timeCreated,softDeleteTime)")
	}
	if token != "" {
		query.Set("pageToken", token)
	}
	var page struct {
		Kind, NextPageToken string
		Items               []Object
	}
	if err := httpapi.GetJSON(ctx, b.client, b.objects+"?"+query.Encode(), &page); err != nil {
		return nil, "", withReason(err)
	}
	if page.Kind != "storage#objects" {
		return nil, "", ErrNotStorage
	}
	return page.Items, page.NextPageToken, nil
}

// Versioned reports whether the bucket keeps past generations. It needs storage.buckets.get.
func (b Bucket) Versioned(ctx context.Context) (bool, error) {
	var bucket struct{ Versioning struct{ Enabled bool } }
	err := httpapi.GetJSON(ctx, b.client, strings.TrimSuffix(b.objects, "/o")+"?fields=versioning", &bucket)
	return bucket.Versioning.Enabled, withReason(err)
}

// Stat returns the live generation's resource.
func (b Bucket) Stat(ctx context.Context, name string) (Object, error) {
	var object Object
	err := httpapi.GetJSON(ctx, b.client, b.object(name, nil), &object)
	return object, withReason(err)
}

// Download opens one generation of an object, or the live one for "", and says which it opened.
func (b Bucket) Download(ctx context.Context, name, generation string) (body io.ReadCloser, opened string, _ error) {
	query := url.Values{"alt": {"media"}}
	if generation != "" {
		query.Set("generation", generation)
	}
	resp, err := httpapi.Send(ctx, b.client, http.MethodGet, b.object(name, query), b.keyHeader(), nil)
	if err != nil {
		return nil, "", withReason(err)
	}
	opened = cmp.Or(generation, resp.Header.Get("X-Goog-Generation"))
	if opened == "" {
		_ = resp.Body.Close()
		return nil, "", ErrNotStorage
	}
	return resp.Body, opened, nil
}

// Upload writes JSON content if the object is at ifGeneration, or absent for "". It returns the new generation.
func (b Bucket) Upload(ctx context.Context, object Object, content []byte, ifGeneration string) (string, error) {
	query := url.Values{"uploadType": {"multipart"}, "ifGenerationMatch": {cmp.Or(ifGeneration, "0")}}
	if b.KMSKey != "" {
		query.Set("kmsKeyName", b.KMSKey)
	}
	body, contentType := multipartBody(object, content)
	header := b.keyHeader()
	header.Set("Content-Type", contentType)
	resp, err := httpapi.Send(ctx, b.client, http.MethodPost, b.uploads+"?"+query.Encode(), header, body)
	if err != nil {
		return "", withReason(err)
	}
	defer resp.Body.Close()
	var written Object
	if json.NewDecoder(resp.Body).Decode(&written) != nil || written.Generation == "" {
		return "", ErrNotStorage
	}
	return written.Generation, nil
}

// Delete removes an object if it is at ifGeneration.
func (b Bucket) Delete(ctx context.Context, name, ifGeneration string) error {
	resp, err := httpapi.Send(ctx, b.client, http.MethodDelete, b.object(name, url.Values{"ifGenerationMatch": {ifGeneration}}), nil, nil)
	if err != nil {
		return withReason(err)
	}
	return resp.Body.Close()
}

func (b Bucket) object(name string, query url.Values) string {
	return b.objects + "/" + url.PathEscape(name) + "?" + query.Encode()
}

func (b Bucket) keyHeader() http.Header {
	if b.CustomerKey == nil {
		return http.Header{}
	}
	sum := sha256.Sum256(b.CustomerKey)
	return http.Header{
		"X-Goog-Encryption-Algorithm":  {"AES256"},
		"X-Goog-Encryption-Key":        {base64.StdEncoding.EncodeToString(b.CustomerKey)},
		"X-Goog-Encryption-Key-Sha256": {base64.StdEncoding.EncodeToString(sum[:])},
	}
}

// multipartBody ignores errors, since writes to memory cannot fail.
func multipartBody(object Object, content []byte) (body []byte, contentType string) {
	var buffer bytes.Buffer
	parts := multipart.NewWriter(&buffer)
	resource, _ := json.Marshal(object)
	for _, data := range [][]byte{resource, content} {
		part, _ := parts.CreatePart(textproto.MIMEHeader{"Content-Type": {"application/json"}})
		_, _ = part.Write(data)
	}
	_ = parts.Close()
	return buffer.Bytes(), "multipart/related; boundary=" + parts.Boundary()
}

// withReason fills in the code of a refusal from its body.
func withReason(err error) error {
	if refusal, ok := errors.AsType[*httpapi.StatusError](err); ok {
		var body struct {
			Error struct{ Errors [1]struct{ Reason string } }
		}
		_ = json.Unmarshal(refusal.Body, &body) // the status is enough
		refusal.Code = body.Error.Errors[0].Reason
	}
	return err
}

package s3store_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tfsafe/tfsafe/internal/bucket"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/objectlab"
	"github.com/tfsafe/tfsafe/store"
	"github.com/tfsafe/tfsafe/store/s3store"
)

func TestAServerThatMatchesETagsOnlyWithoutQuotes(t *testing.T) {
	var tags testlab.Buffer
	s := servedBy(t, nil, func(w http.ResponseWriter, r *http.Request) {
		if tag := r.Header.Get("If-Match"); tag != "" {
			fmt.Fprint(&tags, tag, " ")
			if tag != "1" {
				refuse(w, http.StatusPreconditionFailed, "PreconditionFailed")
			}
		}
	})
	version, err := s.Put(t.Context(), "key", nil, `"1"`)
	if err := errors.Join(err, s.Delete(t.Context(), "key", version)); err != nil || tags.String() != `"1" 1 1 ` {
		t.Errorf("%v, after If-Match: %s", err, &tags)
	}
}

func TestARealConflictIsNotTriedWithoutQuotes(t *testing.T) {
	var tags testlab.Buffer
	s := servedBy(t, nil, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			fmt.Fprint(&tags, r.Header.Get("If-Match"))
			refuse(w, http.StatusPreconditionFailed, "PreconditionFailed")
		} else if tags.String() != "" {
			w.Header().Set("ETag", `"a rival's"`)
		}
	})
	if _, err := s.Put(t.Context(), "key", nil, `"1"`); !errors.Is(err, store.ErrConflict) || tags.String() != `"1"` {
		t.Errorf("%v, after If-Match: %s", err, &tags)
	}
}

func TestADirectoryBucket(t *testing.T) {
	inMemory := objectlab.Relay(func(r *http.Request) (*http.Response, error) {
		w := httptest.NewRecorder()
		w.Header().Set("ETag", `"1"`)
		if query := r.URL.Query(); r.Header.Get("Content-Md5") != "" || query.Has("prefix") && !strings.HasSuffix(query.Get("prefix"), "/") {
			refuse(w, http.StatusBadRequest, "InvalidRequest")
		}
		fmt.Fprint(w, `<ListBucketResult><Name>b</Name><Contents><Key>top/other</Key></Contents><Contents><Key>top/prod.a</Key></Contents></ListBucketResult>`)
		return w.Result(), nil
	})
	client := s3.New(s3.Options{
		Region: "us-east-1", BaseEndpoint: new("http://s3.invalid"), HTTPClient: &http.Client{Transport: inMemory}, DisableS3ExpressSessionAuth: new(true),
	})
	s, err := s3store.New(client, "states--use1-az4--x-s3", "top", nil)
	if err != nil {
		t.Fatal(err)
	}
	create(t, s, "key")
	if names, err := bucket.Of(s).Objects(t.Context(), "prod."); err != nil || !slices.Equal(names, []string{"prod.a"}) {
		t.Errorf("got %q, %v", names, err)
	}
}

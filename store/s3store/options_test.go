package s3store_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"

	"github.com/tfsafe/tfsafe/store"
	"github.com/tfsafe/tfsafe/store/s3store"
)

// servedBy returns a store whose client has the checksum settings that the SDK loads by default.
func servedBy(t *testing.T, opts *s3store.Options, handle http.HandlerFunc) *s3store.Store {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"1"`)
		handle(w, r)
	}))
	t.Cleanup(server.Close)
	client := s3.New(newClient(server.URL).Options(), func(o *s3.Options) {
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenSupported
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenSupported
		o.Logger = logging.LoggerFunc(func(_ logging.Classification, format string, _ ...any) { t.Errorf("the SDK logged %q", format) })
	})
	s, err := s3store.New(client, "bucket", "", opts)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestABucketThatDemandsHeaders(t *testing.T) {
	for demanded, opts := range map[string]*s3store.Options{
		"AES256//":                              {Encryption: "AES256"},
		"aws:kms/key/bucket-owner-full-control": {KMSKeyID: "key", ACL: "bucket-owner-full-control"},
		"aws:kms:dsse/key/":                     {Encryption: "aws:kms:dsse", KMSKeyID: "key"},
	} {
		policy := func(w http.ResponseWriter, r *http.Request) {
			const sse = "X-Amz-Server-Side-Encryption"
			if r.Header.Get(sse)+"/"+r.Header.Get(sse+"-Aws-Kms-Key-Id")+"/"+r.Header.Get("X-Amz-Acl") != demanded {
				refuse(w, http.StatusForbidden, "AccessDenied")
			}
		}
		create(t, servedBy(t, opts, policy), "key")
		if _, err := servedBy(t, nil, policy).Put(t.Context(), "key", nil, store.Absent); err == nil || !strings.Contains(err.Error(), "?sse=AES256") {
			t.Errorf("without the headers: %v; want advice", err)
		}
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	for _, opts := range []s3store.Options{{Encryption: "true"}, {Encryption: "AES256", KMSKeyID: "key"}, {ACL: "public-read"}} {
		if _, err := s3store.New(newClient("http://127.0.0.1:1"), "bucket", "", &opts); err == nil {
			t.Errorf("%+v was accepted", opts)
		}
	}
}

func TestAServerThatKnowsOnlyMD5(t *testing.T) {
	s := servedBy(t, nil, func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(fmt.Sprint(r.Header), "Checksum") || r.Method == http.MethodPut && r.Header.Get("Content-Md5") != "IGPBYI1uC6+AJJxC4r5YBA==" {
			refuse(w, http.StatusNotImplemented, "NotImplemented")
		} else if r.Method == http.MethodGet {
			fmt.Fprint(w, "value")
		}
	})
	create(t, s, "key")
	wantValue(t, s, "key", "value")
}

// Of writes that overlap, none need have won, so a conflict would wrongly say that the key exists.
func TestAnOverlapIsTriedAgain(t *testing.T) {
	var tries atomic.Int32
	s := servedBy(t, nil, func(w http.ResponseWriter, _ *http.Request) {
		if tries.Add(1) == 1 {
			refuse(w, http.StatusConflict, "ConditionalRequestConflict")
		}
	})
	if _, err := s.Put(t.Context(), "key", nil, store.Absent); err != nil || tries.Load() != 2 {
		t.Errorf("Put: %v, after %d tries", err, tries.Load())
	}
}

func TestASkewedClockIsCorrected(t *testing.T) {
	s := servedBy(t, nil, func(w http.ResponseWriter, r *http.Request) {
		now := time.Now().Add(time.Hour).UTC()
		w.Header().Set("Date", now.Format(http.TimeFormat))
		if signed, _ := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date")); now.Sub(signed) > 15*time.Minute {
			refuse(w, http.StatusForbidden, "RequestTimeTooSkewed")
		}
	})
	create(t, s, "key")
}

// Package s3quirk holds the ways in which some S3 buckets differ from the usual, for both the inspector and the store.
package s3quirk

import (
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/tfsafe/tfsafe/internal/httpapi"
)

// IsDirectoryBucket goes by the name, as the SDK does. Such a bucket takes no
// Content-MD5, has no versions, and lists only under a prefix that ends in a slash.
func IsDirectoryBucket(name string) bool {
	return strings.HasSuffix(name, "--x-s3") || strings.HasSuffix(name, "--xa-s3")
}

// A Matcher learns how one server wants If-Match. Ceph's gateway and DigitalOcean Spaces
// give an ETag in quotes, and match it only without. The zero value starts with quotes.
type Matcher struct{ bare atomic.Bool }

// Send makes a request on condition of etag. current returns the object's ETag, or "" if it cannot.
func (m *Matcher) Send(etag string, request func(ifMatch string) error, current func() string) error {
	bare := strings.Trim(etag, `"`)
	if m.bare.Load() {
		return request(bare)
	}
	err := request(etag)
	// Another server might ignore a tag with no quotes, so it is sent only once a true condition has been refused.
	if httpapi.Status(err) != http.StatusPreconditionFailed || bare == etag || current() != etag {
		return err
	}
	err = request(bare)
	if err == nil {
		m.bare.Store(true)
	}
	return err
}

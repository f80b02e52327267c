// Package objects holds what the stores on object storage share: where a key's
// object is, and what to do when a write is throttled or its reply is lost.
package objects

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/store"
)

const suffix = ".json"

// A Layout puts key k in the object <prefix>/k.json, as [store.Dir] does with files.
type Layout struct {
	bucketURL string
	prefix    string // empty, or ends in a slash
}

// NewLayout returns the layout under prefix, which may be empty.
func NewLayout(bucketURL, prefix string) (Layout, error) {
	prefix = strings.Trim(prefix, "/")
	if prefix != "" {
		if prefix == "." || !fs.ValidPath(prefix) {
			return Layout{}, fmt.Errorf(`the store's prefix %q has an empty, "." or ".." segment; remove it`, prefix)
		}
		prefix += "/"
	}
	return Layout{bucketURL, prefix}, nil
}

// String returns the store's URL.
func (l Layout) String() string { return strings.TrimSuffix(l.bucketURL+"/"+l.prefix, "/") }

// Name returns the name of key's object.
func (l Layout) Name(key string) string { return l.prefix + key + suffix }

// Under returns what the names of the objects under parent start with.
func (l Layout) Under(parent string) string { return l.prefix + parent + "/" }

// Keys returns, sorted, the keys of those objects that are records.
func (l Layout) Keys(names []string) []string {
	var keys []string
	for _, name := range names {
		key, isRecord := strings.CutSuffix(strings.TrimPrefix(name, l.prefix), suffix)
		if isRecord && store.CheckKey(key) == nil {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys) // the suffix disturbs the server's order
	return keys
}

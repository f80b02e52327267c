// Package bucket lets package auto read the objects under a store's prefix that are not that store's
// records. The stores on object storage export none of it.
package bucket

import (
	"context"

	"github.com/tfsafe/tfsafe/store"
)

// A Reader reads the objects under a prefix. Names are relative to it.
type Reader interface {
	// Objects lists the names that start with start.
	Objects(ctx context.Context, start string) ([]string, error)
	// Object returns [store.ErrNotFound] for a missing one.
	Object(ctx context.Context, name string) ([]byte, store.Version, error)
}

// A Link is embedded in a store, to which it adds no exported name.
type Link struct{ inside Reader }

// NewLink returns a link to inside.
func NewLink(inside Reader) Link { return Link{inside} }

func (l Link) reader() Reader { return l.inside }

// Of returns the reader of a store, or nil if that is not on object storage.
func Of(s store.Store) Reader {
	if linked, ok := s.(interface{ reader() Reader }); ok {
		return linked.reader()
	}
	return nil
}

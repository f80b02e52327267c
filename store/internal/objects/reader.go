package objects

import (
	"context"
	"strings"

	"github.com/tfsafe/tfsafe/internal/bucket"
	"github.com/tfsafe/tfsafe/store"
)

// A Link is what a store embeds, so that [bucket.Of] finds it.
type Link = bucket.Link

// Link returns the link to s.
func (s Store) Link() Link { return bucket.NewLink(s) }

// Objects implements [bucket.Reader].
func (s Store) Objects(ctx context.Context, start string) ([]string, error) {
	names, err := s.names(ctx, s.prefix+start)
	if err != nil {
		return nil, s.explain(start, err)
	}
	for i, name := range names {
		names[i] = strings.TrimPrefix(name, s.prefix)
	}
	return names, nil
}

// Object implements [bucket.Reader].
func (s Store) Object(ctx context.Context, name string) ([]byte, store.Version, error) {
	value, version, err := s.Bucket.Read(ctx, s.prefix+name)
	if err != nil {
		return nil, store.Absent, s.explain(name, err)
	}
	return value, version, nil
}

package stores

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/backend/locator"
	"github.com/tfsafe/tfsafe/internal/bucket"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

const recordSuffix = ".json"

var (
	backendsByScheme = map[string]statelock.BackendType{"s3": statelock.S3, "gs": statelock.GCS, "azblob": statelock.Azure}
	errReadOnly      = errors.New("the records beside many states can only be read together")
)

// A manyStates is the records beside every state under a prefix, with the keys that a named store would give them.
type manyStates struct {
	objects bucket.Reader
	kind    statelock.BackendType
	// place is the URL of the prefix.
	place string
	// states has each state object's name by its key, and keys is what the one listing found.
	states map[string]string
	keys   []string
}

// Under lists the objects under an s3://, gs:// or azblob:// prefix, and returns the records beside the states there.
func Under(ctx context.Context, spec string, getenv func(string) string) (store.Store, error) {
	scheme, _, isURL := strings.Cut(spec, "://")
	kind := backendsByScheme[scheme]
	if !isURL || kind == "" {
		return nil, errors.New("states are looked for under s3://bucket/prefix, gs://bucket/prefix or azblob://account/container/prefix")
	}
	root, _, err := Open(ctx, spec, getenv) // these hold no connection
	if err != nil {
		return nil, err
	}
	return listUnder(ctx, bucket.Of(root), kind, fmt.Sprint(root))
}

func listUnder(ctx context.Context, objects bucket.Reader, kind statelock.BackendType, place string) (*manyStates, error) {
	names, err := objects.Objects(ctx, "")
	if err != nil {
		return nil, err
	}
	s := &manyStates{objects: objects, kind: kind, place: place, states: map[string]string{}}
	for _, name := range names {
		if state, key := s.parse(name); key != "" {
			s.states[s.stateAt(state).Key()] = state
			s.keys = append(s.keys, key)
		}
	}
	slices.Sort(s.keys)
	return s, nil
}

// parse returns the state object that a record is beside, and the record's key. That is "" for any other object.
func (s *manyStates) parse(name string) (state, key string) {
	i := strings.LastIndex(name, besideSuffix)
	if i < 0 {
		return "", ""
	}
	state = name[:i]
	stored, isRecord := strings.CutSuffix(name[i+len(besideSuffix):], recordSuffix)
	if !isRecord || store.CheckKey(stored) != nil {
		return "", ""
	}
	area, rest, _ := strings.Cut(stored, "/")
	return state, path.Join(area, s.stateAt(state).Key(), rest)
}

// stateAt says as much of a state as its object's name does.
func (s *manyStates) stateAt(object string) statelock.State {
	_, prefix, _ := strings.Cut(s.place, "://")
	state := statelock.State{Backend: s.kind, Location: (&url.URL{Path: prefix + "/" + object}).EscapedPath(), Workspace: statelock.DefaultWorkspace}
	if s.kind == statelock.GCS {
		state.Workspace = strings.TrimSuffix(path.Base(object), ".tfstate")
	}
	return state
}

// Locate believes the records only if they name the object that they are beside. Those in a copied bucket name the original.
func (s *manyStates) Locate(stateKey string, recorded locator.Locator) (string, locator.Locator) {
	object := s.states[stateKey]
	found := locator.Locator{State: s.stateAt(object)}
	if location, _, _ := strings.Cut(recorded.State.Location, " at "); recorded.State.Backend == s.kind && path.Clean(location) == found.State.Location {
		found = recorded
	}
	return s.place + "/" + object + besideSuffix, found
}

// nameOf returns the name of a key's object, less its suffix.
func (s *manyStates) nameOf(key string) string {
	area, rest, _ := strings.Cut(key, "/")
	stateKey, rest, _ := strings.Cut(rest, "/")
	return s.states[stateKey] + besideSuffix + path.Join(area, rest)
}

func (s *manyStates) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	return s.objects.Object(ctx, s.nameOf(key)+recordSuffix)
}

// List answers for a whole area from the first listing, and for one state's part of it afresh.
func (s *manyStates) List(ctx context.Context, parent string) ([]string, error) {
	keys := slices.Clone(s.keys)
	if strings.Contains(parent, "/") {
		names, err := s.objects.Objects(ctx, s.nameOf(parent)+"/")
		if err != nil {
			return nil, err
		}
		keys = make([]string, len(names))
		for i, name := range names {
			_, keys[i] = s.parse(name)
		}
		slices.Sort(keys)
	}
	return slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, parent+"/") }), nil
}

func (s *manyStates) Put(context.Context, string, []byte, store.Version) (store.Version, error) {
	return store.Absent, errReadOnly
}

func (s *manyStates) Delete(context.Context, string, store.Version) error { return errReadOnly }

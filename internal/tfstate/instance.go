package tfstate

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/rawjson"
)

// A Resource is what the instances of one resource block share.
type Resource struct {
	Module   string `json:"module,omitempty"`
	Mode     string `json:"mode"`
	Type     string `json:"type"`
	Name     string `json:"name"`
	Provider string `json:"provider,omitempty"`

	// members is all of it as JSON, with any field that is not known here.
	members string
}

// Address returns the resource's address, which has no key at its end.
func (r Resource) Address() string {
	text := r.Type + "." + r.Name
	if r.Mode != "managed" {
		text = r.Mode + "." + text
	}
	if r.Module != "" {
		text = r.Module + "." + text
	}
	return text
}

// An Instance is all that a state has at one address: an object, and any that
// it deposed. It never changes, so files can share it.
type Instance struct {
	Address  string
	Resource Resource
	// Entries is empty for a data source.
	Entries []Entry
	// Identity stays the same through an update or a move, and changes with a
	// replacement. Where no ID can show that, any change counts as a replacement.
	Identity string
	Schema   uint64
	// Dependencies are direct or not, and named without keys.
	Dependencies []string

	objects []rawjson.Span
	// substance covers the objects, and remarks what Terraform notes about them.
	substance, remarks [sha256.Size]byte
}

// Managed is false for a data source.
func (i *Instance) Managed() bool { return i.Resource.Mode == "managed" }

// Same reports whether two instances, either of which may be nil, describe the same objects.
func Same(a, b *Instance) bool {
	return a == b || a != nil && b != nil && a.substance == b.substance
}

// SameRemarks reports whether two instances have the same dependencies,
// sensitive paths, order of replacement, and fields that are not known here.
func SameRemarks(a, b *Instance) bool { return a.remarks == b.remarks }

// LivesInState reports whether a type's objects are nothing but their entries,
// so that its provider has nowhere to look for one.
func LivesInState(resourceType string) bool {
	provider, _, _ := strings.Cut(resourceType, "_")
	return slices.Contains([]string{"terraform", "null", "random", "tls", "time"}, provider)
}

// Identifies reports whether an ID tells an object from others of its type. It does not if it is missing, is a
// constant, or comes from the contents.
func Identifies(resourceType, id string) bool {
	provider, _, _ := strings.Cut(resourceType, "_")
	return id != "" && !slices.Contains([]string{"random", "local", "time"}, provider)
}

type object struct {
	Key                       rawjson.Span `json:"index_key"`
	Status, Deposed, Provider string
	Schema                    uint64 `json:"schema_version"`
	Dependencies              []string
	Attributes                rawjson.Span
	Flat                      rawjson.Span                     `json:"attributes_flat"`
	Sensitive                 [][]struct{ Value rawjson.Span } `json:"sensitive_attributes"`
	// SkipDestroy is OpenTofu's. Without it, removing the resource destroys the object.
	SkipDestroy bool `json:"skip_destroy"`
}

// parseObject reads raw, which has no white space. The instance refers only to kept, which is the same object.
func parseObject(r Resource, raw, kept rawjson.Span) (*Instance, error) {
	var o object
	if json.Unmarshal(raw, &o) != nil {
		return nil, ErrUnreadable
	}
	i := &Instance{Address: r.Address() + o.index(), Resource: r, Schema: o.Schema, Dependencies: o.Dependencies, objects: []rawjson.Span{kept}}
	attributes := sha256.Sum256(append(slices.Clip(o.Attributes), o.Flat...))
	i.substance = sha256.Sum256(fmt.Appendf(nil, "%s %s %q %q %d %x", r.Provider, o.Provider, o.Status, o.Deposed, o.Schema, attributes))
	if o.SkipDestroy {
		i.substance = sha256.Sum256(append(i.substance[:], "skip_destroy"...))
	}
	i.remarks = remarksOf(r, raw)
	if !i.Managed() {
		return i, nil
	}
	entry := Entry{Address: i.Address, ID: o.id(), Tainted: o.Status == "tainted", Deposed: o.Deposed != "", Depth: len(o.Dependencies)}
	i.Entries = []Entry{entry}
	i.Identity = r.Type + " " + r.Provider + o.Provider + " " + entry.ID
	if !Identifies(r.Type, entry.ID) {
		i.Identity += fmt.Sprintf(" %x", attributes)
	}
	return i, nil
}

// remarksOf digests all but the attributes. It leaves out empty fields, which releases differ about writing.
func remarksOf(r Resource, raw rawjson.Span) [sha256.Size]byte {
	var members fields
	_ = json.Unmarshal(raw, &members) // it has been decoded once
	maps.DeleteFunc(members, func(name string, value rawjson.Span) bool {
		return strings.HasPrefix(name, "attributes") || slices.Contains([]string{"null", "false", "0", "[]", "{}", `""`}, string(value))
	})
	return sha256.Sum256(fmt.Appendf(nil, "%s %s", r.members, members))
}

// with returns an instance that also has another object at the same address.
func (i *Instance) with(other *Instance) *Instance {
	i = new(*i)
	if len(other.Entries) > 0 && !other.Entries[0].Deposed {
		i.Identity = other.Identity
		i.Schema = other.Schema
		i.remarks = other.remarks
	}
	i.Entries = slices.Concat(i.Entries, other.Entries)
	i.objects = slices.Concat(i.objects, other.objects)
	i.Dependencies = slices.Concat(i.Dependencies, other.Dependencies)
	for n, b := range other.substance {
		i.substance[n] += b // so that their order does not matter
	}
	return i
}

func (o object) index() string {
	var key string
	switch {
	case len(o.Key) == 0 || string(o.Key) == "null":
		return ""
	case json.Unmarshal(o.Key, &key) == nil:
		return quoteKey(key)
	}
	return "[" + string(o.Key) + "]"
}

func (o object) id() string {
	for _, path := range o.Sensitive {
		if len(path) == 1 && string(path[0].Value) == `"id"` {
			return ""
		}
	}
	var attributes struct{ ID string }
	_ = json.Unmarshal(o.Attributes, &attributes) // only a string counts as an ID
	return attributes.ID
}

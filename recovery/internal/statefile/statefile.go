// Package statefile reads which objects a state document holds. It keeps none
// of their attributes but the ID.
package statefile

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tfsafe/tfsafe/recovery/internal/address"
)

// ErrUnreadable means that a document is not a plain state of format 4.
var ErrUnreadable = errors.New("it is encrypted, damaged, or not a state of format 4")

// A File is one version of a state. The zero value is "no state yet".
type File struct {
	Lineage string
	Serial  uint64
	Entries []Entry
	// Content is equal for files with equal objects, whichever release formatted them.
	Content [sha256.Size]byte
}

// An Entry is one managed object.
type Entry struct {
	Address string
	// ID is empty if Terraform would not print one: it is missing or sensitive.
	ID               string
	Tainted, Deposed bool
	// Depth exceeds that of every entry that this one depends on.
	Depth int
}

type document struct {
	Version   int
	Lineage   string
	Serial    uint64
	Resources []resource
}

type resource struct {
	Module, Mode, Type, Name string
	Instances                []instance
}

type instance struct {
	Key             json.RawMessage `json:"index_key"`
	Status, Deposed string
	Dependencies    []string // direct or not
	Attributes      map[string]json.RawMessage
	Sensitive       [][]struct{ Value json.RawMessage } `json:"sensitive_attributes"`
}

// Parse reads a state document. Empty data is no state yet.
func Parse(data []byte) (File, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return File{}, nil
	}
	var doc document
	// A decoding error may quote the document, so it is dropped.
	if json.Unmarshal(data, &doc) != nil || doc.Version != 4 {
		return File{}, ErrUnreadable
	}
	file := File{Lineage: doc.Lineage, Serial: doc.Serial}
	content := sha256.New()
	var attributes bytes.Buffer
	for _, r := range doc.Resources {
		if r.Mode != "managed" {
			continue
		}
		for _, i := range r.Instances {
			entry := Entry{Address: r.address(i), ID: i.id(), Tainted: i.Status == "tainted", Deposed: i.Deposed != "", Depth: len(i.Dependencies)}
			file.Entries = append(file.Entries, entry)
			attributes.Reset()
			for _, name := range slices.Sorted(maps.Keys(i.Attributes)) {
				attributes.WriteString(name)
				_ = json.Compact(&attributes, i.Attributes[name]) // it has just been parsed
			}
			fmt.Fprintln(content, entry.Address, i.Status, i.Deposed, &attributes)
		}
	}
	content.Sum(file.Content[:0])
	return file, nil
}

// SameRevision reports whether two files have one lineage and serial.
func (f File) SameRevision(other File) bool {
	return f.Lineage == other.Lineage && f.Serial == other.Serial
}

// At returns the current entry at an address, not a deposed one.
func (f File) At(address string) (Entry, bool) {
	i := slices.IndexFunc(f.Entries, func(e Entry) bool { return e.Address == address && !e.Deposed })
	if i < 0 {
		return Entry{}, false
	}
	return f.Entries[i], true
}

// WithSerial returns a state document under another serial.
func WithSerial(data []byte, serial uint64) ([]byte, error) {
	var doc map[string]json.RawMessage
	if json.Unmarshal(data, &doc) != nil || doc == nil {
		return nil, ErrUnreadable
	}
	doc["serial"] = fmt.Append(nil, serial)
	return json.Marshal(doc)
}

func (r resource) address(i instance) string {
	text := r.Type + "." + r.Name
	if r.Module != "" {
		text = r.Module + "." + text
	}
	var key string
	switch {
	case len(i.Key) == 0 || string(i.Key) == "null":
		return text
	case json.Unmarshal(i.Key, &key) == nil:
		return text + address.Key(key)
	}
	return text + "[" + string(i.Key) + "]"
}

func (i instance) id() string {
	for _, path := range i.Sensitive {
		if len(path) == 1 && string(path[0].Value) == `"id"` {
			return ""
		}
	}
	var id string
	_ = json.Unmarshal(i.Attributes["id"], &id) // only a string counts as an ID
	return id
}

// Package tfstate reads and writes state documents of format 4. It tells
// entries apart by digest, and interprets no attribute but the ID.
package tfstate

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/tfsafe/tfsafe/internal/rawjson"
)

// Format is the newest state format that any Terraform or OpenTofu release reads.
const Format = 4

// ErrUnreadable means that a document is not a plain state of format 4.
var ErrUnreadable = errors.New("it is encrypted, damaged, or not a state of format 4")

// A File is one version of a state. The zero value is "no state yet".
type File struct {
	Lineage string
	Serial  uint64
	Entries []Entry
	// Content is equal for files with equal objects, whichever release formatted them.
	Content [sha256.Size]byte

	// Instances are by address, and include data sources. They and Outputs hold secrets.
	Instances map[string]*Instance
	Outputs   map[string]json.RawMessage

	// other has the rest of the document's fields.
	other fields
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

// With returns f with other instances.
func (f File) With(instances map[string]*Instance) File {
	return f.index(instances, slices.Sorted(maps.Keys(instances)))
}

func (f File) index(instances map[string]*Instance, order []string) File {
	f.Instances = instances
	f.Entries = slices.Grow([]Entry(nil), len(order))
	for _, address := range order {
		f.Entries = append(f.Entries, instances[address].Entries...)
	}
	slices.Sort(order)
	content := sha256.New()
	for _, address := range order {
		if i := instances[address]; i.Managed() {
			content.Write(append([]byte(address), i.substance[:]...))
		}
	}
	content.Sum(f.Content[:0])
	return f
}

// SameRevision reports whether two files have one lineage and serial.
func (f File) SameRevision(other File) bool {
	return f.Lineage == other.Lineage && f.Serial == other.Serial
}

// Fingerprint names a version by its lineage, serial and objects.
func (f File) Fingerprint() string {
	sum := sha256.Sum256(fmt.Appendln(nil, f.Lineage, f.Serial, f.Content))
	return fmt.Sprintf("%x", sum[:6])
}

// At returns the current entry at an address, not a deposed one.
func (f File) At(address string) (Entry, bool) {
	i := slices.IndexFunc(f.Entries, func(e Entry) bool { return e.Address == address && !e.Deposed })
	if i < 0 {
		return Entry{}, false
	}
	return f.Entries[i], true
}

// EntriesAt returns the entries at an address, including those that are deposed.
func (f File) EntriesAt(address string) []Entry {
	if i := f.Instances[address]; i != nil {
		return i.Entries
	}
	return nil
}

// IDAt returns the ID of the current entry at an address, or "".
func (f File) IDAt(address string) string {
	for _, e := range f.EntriesAt(address) {
		if !e.Deposed {
			return e.ID
		}
	}
	return ""
}

// Differences returns, in order, the addresses at which two files' managed objects differ.
func Differences(a, b File) []string {
	var addresses []string
	for address, i := range a.Instances {
		if i.Managed() && !Same(i, b.Instances[address]) {
			addresses = append(addresses, address)
		}
	}
	for address, i := range b.Instances {
		if i.Managed() && a.Instances[address] == nil {
			addresses = append(addresses, address)
		}
	}
	slices.Sort(addresses)
	return addresses
}

// WithSerial returns a state document under another serial.
func WithSerial(data []byte, serial uint64) ([]byte, error) {
	var doc fields
	if json.Unmarshal(data, &doc) != nil || doc == nil {
		return nil, ErrUnreadable
	}
	doc["serial"] = fmt.Append(nil, serial)
	return json.Marshal(doc)
}

// FormatOf returns the format that a document declares, which is 0 if it is encrypted.
func FormatOf(data []byte) (int, error) {
	var doc struct{ Version int }
	if json.Unmarshal(data, &doc) != nil {
		return 0, ErrUnreadable
	}
	return doc.Version, nil
}

// A Header is what OpenTofu leaves in clear when it encrypts a state.
type Header struct {
	Lineage    string `json:"lineage"`
	Serial     uint64 `json:"serial"`
	Encryption string `json:"encryption_version"`
}

// ReadHeader returns the zero Header for a document that is not JSON.
func ReadHeader(data []byte) (h Header) {
	_ = json.Unmarshal(data, &h) // Parse says what is wrong
	return h
}

// ReadRevision reads only as far as the lineage and serial, which Terraform writes first.
func ReadRevision(document io.Reader) (h Header) {
	decoder := json.NewDecoder(document)
	wanted := map[json.Token]any{"lineage": &h.Lineage, "serial": &h.Serial}
	if start, _ := decoder.Token(); start != json.Delim('{') {
		return Header{}
	}
	for len(wanted) > 0 && decoder.More() {
		name, err := decoder.Token()
		if err != nil || decoder.Decode(cmp.Or(wanted[name], any(new(rawjson.Span)))) != nil {
			return Header{}
		}
		delete(wanted, name)
	}
	return h
}

// Encrypted reports whether only OpenTofu can read the rest.
func (h Header) Encrypted() bool { return h.Encryption != "" }

// Package tfstate reads and writes state documents of format 4. It tells
// entries apart by digest, and interprets no attribute but the ID.
package tfstate

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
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

	release string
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

// document leaves out the results of checks, which the next plan makes again.
type document struct {
	Version   int                        `json:"version"`
	Release   string                     `json:"terraform_version,omitempty"`
	Serial    uint64                     `json:"serial"`
	Lineage   string                     `json:"lineage"`
	Outputs   map[string]json.RawMessage `json:"outputs"`
	Resources []resourceDocument         `json:"resources"`
}

type resourceDocument struct {
	Resource
	Objects []span `json:"instances"`
}

// A span is a [json.RawMessage] that points into the document, where that would
// copy it. The document is Parse's own, and never changes.
type span []byte

func (s span) MarshalJSON() ([]byte, error) { return s, nil }

func (s *span) UnmarshalJSON(data []byte) error {
	*s = data
	return nil
}

// Parse reads a state document. Empty data is no state yet.
func Parse(data []byte) (File, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return File{}, nil
	}
	var doc document
	var compact bytes.Buffer
	// A decoding error may quote the document, so it is dropped.
	if json.Compact(&compact, data) != nil || json.Unmarshal(compact.Bytes(), &doc) != nil || doc.Version != Format {
		return File{}, ErrUnreadable
	}
	file := File{Lineage: doc.Lineage, Serial: doc.Serial, Outputs: doc.Outputs, release: doc.Release}
	instances := map[string]*Instance{}
	var order []string
	for _, r := range doc.Resources {
		for _, raw := range r.Objects {
			next, err := parseObject(r.Resource, raw)
			if err != nil {
				return File{}, err
			}
			if first := instances[next.Address]; first != nil {
				first.add(next)
			} else {
				instances[next.Address] = next
				order = append(order, next.Address)
			}
		}
	}
	return file.index(instances, order), nil
}

// With returns f with other instances.
func (f File) With(instances map[string]*Instance) File {
	return f.index(instances, slices.Sorted(maps.Keys(instances)))
}

func (f File) index(instances map[string]*Instance, order []string) File {
	f.Instances = instances
	f.Entries = nil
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

// Encode returns the file as a document that Terraform reads.
func (f File) Encode() ([]byte, error) {
	doc := document{Version: Format, Release: f.release, Serial: f.Serial, Lineage: f.Lineage, Outputs: f.Outputs, Resources: []resourceDocument{}}
	positions := map[string]int{}
	for _, address := range slices.Sorted(maps.Keys(f.Instances)) {
		i := f.Instances[address]
		resource := i.Resource.Address()
		at, listed := positions[resource]
		if !listed {
			at = len(doc.Resources)
			positions[resource] = len(doc.Resources)
			doc.Resources = append(doc.Resources, resourceDocument{Resource: i.Resource})
		}
		doc.Resources[at].Objects = append(doc.Resources[at].Objects, i.objects...)
	}
	return json.Marshal(doc)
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
	var doc map[string]json.RawMessage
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

// Encrypted reports whether only OpenTofu can read the rest.
func (h Header) Encrypted() bool { return h.Encryption != "" }

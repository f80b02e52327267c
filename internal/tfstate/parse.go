package tfstate

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"slices"

	"github.com/tfsafe/tfsafe/internal/rawjson"
)

// compacted returns a copy without white space. The span is valid JSON, since it was decoded.
func compacted(s rawjson.Span) rawjson.Span {
	var out bytes.Buffer
	_ = json.Compact(&out, s)
	return out.Bytes()
}

// fields are an object's members. Those that this package does not know are kept as they are.
type fields map[string]rawjson.Span

// take decodes each named member into its target, and removes it.
func (f fields) take(targets map[string]any) bool {
	for name, target := range targets {
		if raw, ok := f[name]; ok && json.Unmarshal(raw, target) != nil {
			return false
		}
		delete(f, name)
	}
	return true
}

// rest returns the members that are left, apart from the document.
func (f fields) rest() fields {
	for name, raw := range f {
		f[name] = compacted(raw)
	}
	return f
}

// with returns the members together with known ones.
func (f fields) with(known map[string]any) map[string]any {
	for name, raw := range f {
		known[name] = raw
	}
	return known
}

// A Parser reads many versions of one state, and keeps each distinct object only once, however
// it is laid out. The zero value is ready to use.
type Parser struct {
	objects map[[sha256.Size]byte]*Instance
	// borrows is true if files may refer to their documents.
	borrows bool
	// compacted is the object that is being read.
	compacted bytes.Buffer
}

// Parse reads a state document. Empty data is no state yet. The file refers to data, which must not change.
func Parse(data []byte) (File, error) { return (&Parser{borrows: true}).Parse(data) }

// Parse is [Parse], but the file does not refer to data. A decoding error may quote the document, so it is dropped.
func (p *Parser) Parse(data []byte) (file File, err error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return File{}, nil
	}
	var doc, outputs fields
	var resources []fields
	var version int
	ok := json.Unmarshal(data, &doc) == nil && doc.take(map[string]any{
		"version": &version, "lineage": &file.Lineage, "serial": &file.Serial, "outputs": &outputs, "resources": &resources,
	})
	if !ok || version != Format {
		return File{}, ErrUnreadable
	}
	delete(doc, "check_results") // the next plan makes them again
	file.other = doc.rest()
	file.Outputs = map[string]json.RawMessage{}
	for name, raw := range outputs {
		file.Outputs[name] = json.RawMessage(compacted(raw))
	}
	instances := map[string]*Instance{}
	var order []string
	for _, resource := range resources {
		objects, err := p.parseResource(resource)
		if err != nil {
			return File{}, err
		}
		for _, next := range objects {
			if first := instances[next.Address]; first != nil {
				next = first.with(next)
			} else {
				order = append(order, next.Address)
			}
			instances[next.Address] = next
		}
	}
	return file.index(instances, order), nil
}

// parseResource returns an instance for each object.
func (p *Parser) parseResource(resource fields) (objects []*Instance, err error) {
	var raws []rawjson.Span
	if !resource.take(map[string]any{"instances": &raws}) {
		return nil, ErrUnreadable
	}
	var r Resource
	shared, err := json.Marshal(resource)
	if err != nil || json.Unmarshal(shared, &r) != nil {
		return nil, ErrUnreadable
	}
	r.members = string(shared)
	for _, raw := range raws {
		instance, err := p.intern(r, raw)
		if err != nil {
			return nil, err
		}
		objects = append(objects, instance)
	}
	return objects, nil
}

// intern returns the one instance that stands for an object.
func (p *Parser) intern(r Resource, raw rawjson.Span) (*Instance, error) {
	keyOf := func(object []byte) [sha256.Size]byte {
		digest := sha256.Sum256(object)
		return sha256.Sum256(append(digest[:], r.members...))
	}
	asWritten := keyOf(raw)
	if known := p.objects[asWritten]; known != nil {
		return known, nil
	}
	p.compacted.Reset()
	_ = json.Compact(&p.compacted, raw) // it has been decoded once
	compact := p.compacted.Bytes()
	if p.borrows {
		return parseObject(r, compact, raw)
	}
	key := keyOf(compact)
	if p.objects[key] == nil {
		instance, err := parseObject(r, compact, bytes.Clone(compact))
		if err != nil {
			return nil, err
		}
		if p.objects == nil {
			p.objects = map[[sha256.Size]byte]*Instance{}
		}
		p.objects[key] = instance
	}
	p.objects[asWritten] = p.objects[key]
	return p.objects[key], nil
}

// Encode returns the file as a document that Terraform reads.
func (f File) Encode() ([]byte, error) {
	head, err := json.Marshal(f.other.with(map[string]any{"version": Format, "serial": f.Serial, "lineage": f.Lineage, "outputs": f.Outputs}))
	if err != nil {
		return nil, err
	}
	const punctuation = len(`,"resources":[]}`) + 1
	size := len(head) + punctuation
	var order []Resource
	objects := map[string][]rawjson.Span{}
	for _, address := range slices.Sorted(maps.Keys(f.Instances)) {
		i := f.Instances[address]
		resource := i.Resource.Address()
		if objects[resource] == nil {
			order = append(order, i.Resource)
			size += len(i.Resource.members) + punctuation
		}
		objects[resource] = append(objects[resource], i.objects...)
		for _, object := range i.objects {
			size += len(object) + 1
		}
	}
	// Marshalling it in one piece would take three times its size, so each resource is appended in turn.
	document := append(make([]byte, 0, size), head[:len(head)-1]...)
	document = append(document, `,"resources":[`...)
	for n, r := range order {
		var members fields
		if json.Unmarshal([]byte(r.members), &members) != nil {
			return nil, ErrUnreadable
		}
		resource, err := json.Marshal(members.with(map[string]any{"instances": objects[r.Address()]}))
		if err != nil {
			return nil, err
		}
		if n > 0 {
			document = append(document, ',')
		}
		document = append(document, resource...)
	}
	return append(document, "]}"...), nil
}

// WithUnknownFieldsOf returns f with those of other's top-level fields that it lacks, such as a later release may add.
func (f File) WithUnknownFieldsOf(other File) File {
	all := fields{}
	maps.Copy(all, other.other)
	maps.Copy(all, f.other)
	f.other = all
	return f
}

package tfstate

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/tfsafe/tfsafe/internal/rawjson"
)

// An Outline is a state without its objects' contents. The zero value is "no state yet".
type Outline struct {
	Lineage string
	Serial  uint64
	// Addresses are those of its managed instances, sorted.
	Addresses []string
}

// ParseOutline is [Parse] and [File.Outline], in a fraction of the time.
func ParseOutline(data []byte) (Outline, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return Outline{}, nil
	}
	var doc struct {
		Version   int
		Lineage   string
		Serial    uint64
		Resources []struct {
			Resource
			Instances []struct {
				Key rawjson.Span `json:"index_key"`
			}
		}
	}
	if json.Unmarshal(data, &doc) != nil || doc.Version != Format {
		return Outline{}, ErrUnreadable
	}
	var addresses []string
	for _, r := range doc.Resources {
		for _, instance := range r.Instances {
			if r.Mode == "managed" {
				addresses = append(addresses, r.Address()+object{Key: instance.Key}.index())
			}
		}
	}
	return outline(doc.Lineage, doc.Serial, addresses), nil
}

// Outline returns the file's outline.
func (f File) Outline() Outline {
	var addresses []string
	for _, entry := range f.Entries {
		addresses = append(addresses, entry.Address)
	}
	return outline(f.Lineage, f.Serial, addresses)
}

func outline(lineage string, serial uint64, addresses []string) Outline {
	slices.Sort(addresses)
	return Outline{lineage, serial, slices.Compact(addresses)} // a deposed object shares its address
}

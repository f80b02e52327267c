// Package statetest writes states in a few words, for tests.
package statetest

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/tfstate"
)

// word is NAME[KEY]=ID:VALUE<DEPENDENCY,...@PROVIDER#SCHEMA~, where all but the
// name and ID are optional, and ~ marks a deposed object.
var word = regexp.MustCompile(`^(?:(\w+)\.)?(\w+)(?:\[(\d+)\])?=(\w*)(?::(\w+))?(?:<([\w,]+))?(?:@(\w+))?(?:#(\d))?(~)?$`)

// Parse reads words such as "db=1:large<network". The type is t, unless a name
// has another before it. The types "output" and "data" make those.
func Parse(t testing.TB, serial uint64, text string) tfstate.File {
	t.Helper()
	outputs := map[string]any{}
	resources := []any{}
	for item := range strings.FieldsSeq(text) {
		m := word.FindStringSubmatch(item)
		if m == nil {
			t.Fatalf("%q is not an entry", item)
		}
		resource := map[string]any{"mode": "managed", "type": cmp.Or(m[1], "t"), "name": m[2], "provider": m[7], "instances": []any{objectOf(m)}}
		switch m[1] {
		case "output":
			outputs[m[2]] = map[string]string{"value": m[4], "type": "string"}
			continue
		case "data":
			resource["mode"] = "data"
			resource["type"] = "t"
		}
		resources = append(resources, resource)
	}
	data, _ := json.Marshal(map[string]any{"version": 4, "lineage": "l", "serial": serial, "outputs": outputs, "resources": resources})
	file, err := tfstate.Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func objectOf(m []string) map[string]any {
	schema, _ := strconv.Atoi(m[8])
	object := map[string]any{"attributes": map[string]string{"id": m[4], "value": m[5]}, "schema_version": schema}
	if m[3] != "" {
		object["index_key"] = json.RawMessage(m[3])
	}
	if m[6] != "" {
		object["dependencies"] = strings.Split("t."+strings.ReplaceAll(m[6], ",", ",t."), ",")
	}
	if m[9] != "" {
		object["deposed"] = "00000001"
	}
	return object
}

// Differences lists all in which two states differ, data sources, remarks and outputs included.
func Differences(a, b tfstate.File) (addresses []string) {
	for _, address := range slices.Concat(slices.Sorted(maps.Keys(a.Instances)), slices.Sorted(maps.Keys(b.Instances))) {
		x := a.Instances[address]
		y := b.Instances[address]
		if !tfstate.Same(x, y) || !tfstate.SameRemarks(x, y) {
			addresses = append(addresses, address)
		}
	}
	if !maps.EqualFunc(a.Outputs, b.Outputs, slices.Equal) {
		addresses = append(addresses, "outputs")
	}
	return addresses
}

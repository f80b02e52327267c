package tfstate_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfsafe/tfsafe/internal/tfstate"
)

const sample = `{"version": 4, "serial": 7, "lineage": "l", "resources": [
	{"mode": "data", "type": "t", "name": "read", "instances": [{"attributes": {"id": "d"}}]},
	{"mode": "managed", "module": "module.m[0]", "type": "t", "name": "each", "instances": [
		{"index_key": "a\"\n${b}", "status": "tainted", "attributes": {"id": "1", "size": [1, 2]}},
		{"index_key": "0", "deposed": "00000001", "attributes": {"id": "2"}, "dependencies": ["t.a", "t.b"]}]},
	{"mode": "managed", "type": "t", "name": "counted", "instances": [
		{"index_key": 0, "attributes": {"id": 3}},
		{"index_key": 1, "attributes": {"id": "hunter2"}, "sensitive_attributes": [[{"type": "get_attr", "value": "id"}]]}]}]}`

func parse(t *testing.T, text string) tfstate.File {
	t.Helper()
	file, err := tfstate.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestEntries(t *testing.T) {
	want := []tfstate.Entry{
		{Address: `module.m[0].t.each["a\"\n$${b}"]`, ID: "1", Tainted: true},
		{Address: `module.m[0].t.each["0"]`, ID: "2", Deposed: true, Depth: 2},
		{Address: "t.counted[0]"},
		{Address: "t.counted[1]"},
	}
	if diff := cmp.Diff(want, parse(t, sample).Entries); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestContentFollowsAttributesNotLayout(t *testing.T) {
	renumbered, err := tfstate.WithSerial([]byte(sample), 8)
	if err != nil {
		t.Fatal(err)
	}
	original := parse(t, sample)
	if got := parse(t, string(renumbered)); got.Content != original.Content || got.Serial != 8 || got.Lineage != "l" {
		t.Errorf("under a new serial, it is %+v", got)
	}
	if parse(t, strings.Replace(sample, "[1, 2]", "[1, 3]", 1)).Content == original.Content {
		t.Error("a changed attribute went unnoticed")
	}
}

func TestUnreadable(t *testing.T) {
	for _, text := range []string{sample[:200], `{"version": 5}`, `{"serial": 3, "encrypted_data": "AAAA", "encryption_version": "v0"}`} {
		if _, err := tfstate.Parse([]byte(text)); !errors.Is(err, tfstate.ErrUnreadable) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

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
		if _, err := tfstate.ParseOutline([]byte(text)); !errors.Is(err, tfstate.ErrUnreadable) {
			t.Errorf("the outline of %s: got %v", text, err)
		}
	}
}

func TestAnOutlineIsTheSameWithoutTheWholeParse(t *testing.T) {
	for text, instances := range map[string]int{sample: 4, strings.Replace(sample, `"index_key": 1`, `"index_key": 0, "deposed": "01"`, 1): 3, " ": 0} {
		got, err := tfstate.ParseOutline([]byte(text))
		if diff := cmp.Diff(parse(t, text).Outline(), got); err != nil || diff != "" || len(got.Addresses) != instances {
			t.Errorf("got %+v, %v (-want +got):\n%s", got, err, diff)
		}
	}
}

func TestUnknownFieldsAreKept(t *testing.T) {
	text := strings.NewReplacer(`"serial": 7`, `"serial": 7, "top": [1]`, `"name": "counted"`, `"name": "counted", "middle": 2`,
		`"index_key": 1`, `"index_key": 1, "bottom": 3`, `"index_key": 0`, `"index_key": 0, "skip_destroy": true`).Replace(sample)
	original := parse(t, sample)
	file := parse(t, text)
	encoded, err := file.Encode()
	for _, want := range []string{`"top":[1]`, `"middle":2`, `"bottom":3`, `"skip_destroy":true`} {
		if !strings.Contains(string(encoded), want) {
			t.Errorf("there is no %s in %s (%v)", want, encoded, err)
		}
	}
	// A merge takes only what it can see to have changed.
	if diff := cmp.Diff([]string{"t.counted[0]"}, tfstate.Differences(original, file)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	other := parse(t, strings.Replace(text, `"bottom": 3`, `"bottom": 4`, 1))
	if tfstate.SameRemarks(other.Instances["t.counted[1]"], file.Instances["t.counted[1]"]) {
		t.Error("a changed field went unnoticed")
	}
}

func TestVersionsShareWhatTheyHaveInCommon(t *testing.T) {
	var parser tfstate.Parser
	first, _ := parser.Parse([]byte(sample))
	second, _ := parser.Parse([]byte(strings.Replace(sample, `"id": 3`, `"id": 4`, 1)))
	if first.Instances["t.counted[1]"] != second.Instances["t.counted[1]"] || len(tfstate.Differences(first, second)) != 1 {
		t.Errorf("got %+v and %+v", first, second)
	}
}

func TestVersionsShareObjectsHoweverTheyAreLaidOut(t *testing.T) {
	var parser tfstate.Parser
	document := []byte(sample)
	first, _ := parser.Parse(document)
	clear(document) // the parser keeps none of it
	compact, err := first.Encode()
	second, _ := parser.Parse(compact)
	if err != nil || first.Instances["t.counted[1]"] != second.Instances["t.counted[1]"] || second.Content != parse(t, sample).Content {
		t.Errorf("got %+v and %+v, %v", first, second, err)
	}
}

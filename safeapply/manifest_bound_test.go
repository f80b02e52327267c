package safeapply

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/store"
)

// The samples stand for users' plans. Never edit them to make this pass.
func TestOnlyAManifestThatBindsMoreIsNewerThanFormat1(t *testing.T) {
	released := manifestFormat
	released.Version = 1
	for sample, want := range map[string]error{
		"testdata/format-1-optional/committed.tfplan": nil,
		"testdata/format-2/bound.tfplan":              store.ErrNewerFormat,
	} {
		again := filepath.Join(t.TempDir(), "again.tfplan")
		m, err := readManifest(sample)
		err = errors.Join(err, writeManifest(again, m))
		stored, storedErr := os.ReadFile(sample + manifestSuffix)
		written, writtenErr := os.ReadFile(again + manifestSuffix)
		if err := errors.Join(err, storedErr, writtenErr); err != nil || string(written) != string(stored) {
			t.Errorf("%s came back as %s, %v", sample, written, err)
		}
		if _, err := released.Decode(sample, written); !errors.Is(err, want) {
			t.Errorf("%s in a reader of format 1: got %v, want %v", sample, err, want)
		}
	}
	for _, m := range []manifest{{bindings: bindings{Files: []boundFile{{}}}}, {bindings: bindings{Upstream: []boundUpstream{{}}}}, {Refused: &verdict{}}} {
		if m.format().Version != 2 {
			t.Errorf("%+v is format %d", m, m.format().Version)
		}
	}
}

func TestASealNeedsThePlanAndTheUpstreamsLineage(t *testing.T) {
	seals := func(plan, lineage string) map[string]string {
		pin := tfcli.Output{Value: json.RawMessage(`"0000"`), Type: json.RawMessage(`"string"`)}
		reading := upstreamReading{Published: tfcli.Published{Lineage: lineage, Outputs: map[string]tfcli.Output{"pin": pin, "same": pin}}}
		return reading.bind(sealKeyOf([]byte(plan))).Outputs
	}
	got := seals("plan", "lineage")
	if got["pin"] == got["same"] || got["pin"] == seals("other", "lineage")["pin"] || got["pin"] == seals("plan", "other")["pin"] {
		t.Error("a seal depends on the value alone")
	}
	// Saved plans rest on this.
	if want := "c85357908ad87dcff2d1c86e0a847f7f86b5ef3d524f32ba909a372186fd47b8"; got["pin"] != want {
		t.Errorf("the seal is %s, want %s", got["pin"], want)
	}
}

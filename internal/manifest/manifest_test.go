package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/store"
)

// The samples stand for users' plans. Never edit them to make this pass.
func TestEveryFormatOpensWhole(t *testing.T) {
	samples, err := filepath.Glob("testdata/*/*" + Suffix)
	if len(samples) < 4 {
		t.Fatalf("found only %q: %v", samples, err)
	}
	for _, sample := range samples {
		again := filepath.Join(t.TempDir(), "again.tfplan")
		m, readErr := Read(strings.TrimSuffix(sample, Suffix))
		writeErr := Write(again, m)
		stored, storedErr := os.ReadFile(sample)
		written, writtenErr := os.ReadFile(again + Suffix)
		_, want, _ := strings.Cut(string(stored), `"data":`)
		head, got, _ := strings.Cut(string(written), `"data":`)
		if err := errors.Join(readErr, writeErr, storedErr, writtenErr); err != nil || got != want {
			t.Errorf("%s came back as %s, %v", sample, written, err)
		}
		if !strings.Contains(head, fmt.Sprintf(`"format":%d`, format.Version)) {
			t.Errorf("%s was written as %s", sample, head)
		}
	}
}

func TestANewerFormatIsLeftAlone(t *testing.T) {
	plan := filepath.Join(t.TempDir(), "saved.tfplan")
	if err := os.WriteFile(plan+Suffix, []byte(`{"kind":"plan-manifest","format":99,"data":{}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	removeErr := Remove(plan)
	if _, readErr := Read(plan); !errors.Is(removeErr, store.ErrNewerFormat) || !errors.Is(readErr, store.ErrNewerFormat) {
		t.Errorf("removing gave %v, and then reading %v", removeErr, readErr)
	}
}

func TestASealNeedsThePlanAndTheUpstreamsLineage(t *testing.T) {
	seals := func(plan, lineage string) map[string]string {
		pin := tfcli.Output{Value: json.RawMessage(`"0000"`), Type: json.RawMessage(`"string"`)}
		return KeyOf([]byte(plan)).SealOutputs(tfcli.Published{Lineage: lineage, Outputs: map[string]tfcli.Output{"pin": pin, "same": pin}})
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

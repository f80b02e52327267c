package liveness

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestOnlyAnInstanceIDInTheAssetTagNamesAnInstance(t *testing.T) {
	file := filepath.Join(t.TempDir(), "board_asset_tag")
	for tag, want := range map[string]*Instance{
		"i-0123456789abcdef0\n": {ID: "i-0123456789abcdef0"}, "Default string\n": nil, "i-7\n": nil, "": nil,
	} {
		if err := os.WriteFile(file, []byte(tag), 0o600); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, detectInstance(file)); diff != "" {
			t.Errorf("%q: %s", tag, diff)
		}
	}
}

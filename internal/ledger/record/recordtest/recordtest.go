// Package recordtest checks committed samples of stored formats.
package recordtest

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
)

// OpensWhole checks that each file that matches pattern can be read and written
// back with nothing lost. A renamed field would otherwise read as empty, in silence.
func OpensWhole[T any](t *testing.T, format record.Format[T], pattern string) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if len(paths) == 0 {
		t.Fatalf("no sample matches %s: %v", pattern, err)
	}
	for _, path := range paths {
		sample, readErr := os.ReadFile(path)
		value, decodeErr := format.Decode(path, sample)
		written, encodeErr := format.Encode(value)
		var want, got any
		if err := errors.Join(readErr, decodeErr, encodeErr, json.Unmarshal(sample, &want), json.Unmarshal(written, &got)); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-stored +written back):\n%s", path, diff)
		}
	}
}

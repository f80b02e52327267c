package evidence

import (
	"bytes"
	"errors"
	"os"
	"testing"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/store"
)

func TestStoredFormats(t *testing.T) {
	checkFormat(t, manifestFormat)
	checkFormat(t, journalFormat)
	checkFormat(t, casebookFormat)
	checkFormat(t, logFormat)
	checkFormat(t, reconciledFormat)
}

// checkFormat reads a sample that release 1 wrote. No field of it may be lost.
func checkFormat[T any](t *testing.T, format record.Format[T]) {
	t.Helper()
	sample, err := os.ReadFile("testdata/" + format.Kind + ".v1.json")
	if err != nil {
		t.Fatal(err)
	}
	value, err := format.Decode(format.Kind, sample)
	if again, _ := format.Encode(value); err != nil || !bytes.Equal(again, bytes.TrimSpace(sample)) {
		t.Errorf("the sample came back as\n%s\nwith error %v", again, err)
	}
	newer := bytes.Replace(sample, []byte(`"format":1`), []byte(`"format":2`), 1)
	if _, err := format.Decode(format.Kind, newer); !errors.Is(err, store.ErrNewerFormat) {
		t.Errorf("a newer %s gave %v", format.Kind, err)
	}
}

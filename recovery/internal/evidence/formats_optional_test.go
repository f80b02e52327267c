package evidence

import (
	"testing"

	"github.com/tfsafe/tfsafe/internal/ledger/record/recordtest"
)

// These samples set the fields that the others leave out. Never edit them to make this pass.
func TestFormat1KeepsItsOptionalFields(t *testing.T) {
	recordtest.OpensWhole(t, casebookFormat, "testdata/format-1-optional/recovery-casebook.json")
	recordtest.OpensWhole(t, journalFormat, "testdata/format-1-optional/recovery-journal.json")
}

package ledger

import (
	"testing"

	"github.com/tfsafe/tfsafe/internal/ledger/record/recordtest"
)

// These samples set the fields that the others leave out. Never edit them to make this pass.
func TestFormat1KeepsItsOptionalFields(t *testing.T) {
	recordtest.OpensWhole(t, attemptFormat, "testdata/format-1-optional/run.json")
	recordtest.OpensWhole(t, attemptFormat, "testdata/format-1-optional/run-behind-a-stand-in.json")
	recordtest.OpensWhole(t, auditFormat, "testdata/format-1-optional/audit.json")
	recordtest.OpensWhole(t, attemptFormat, "testdata/format-1-optional/run-with-provenance.json")
	recordtest.OpensWhole(t, attemptFormat, "testdata/format-1-optional/run-with-journal-count.json")
	recordtest.OpensWhole(t, auditFormat, "testdata/format-1-optional/audit-of-an-apply.json")
}

package liveness_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/liveness"
)

// identifyEnv makes the test binary print its process ID and exit.
const identifyEnv = "TFSAFE_TEST_IDENTIFY"

func TestMain(m *testing.M) {
	testlab.Isolate()
	if os.Getenv(identifyEnv) != "" {
		_ = json.NewEncoder(os.Stdout).Encode(proc.Self())
		return
	}
	m.Run()
}

// ask returns what one probe contributes to a report.
func ask(t *testing.T, probe liveness.Probe, h liveness.Holder) liveness.Evidence {
	return liveness.Check(t.Context(), h, []liveness.Probe{probe}, nil).Evidence[0]
}

func expect(t *testing.T, e liveness.Evidence, verdict liveness.Verdict, summary string) {
	t.Helper()
	if e.Verdict != verdict || !strings.Contains(e.Summary, summary) {
		t.Errorf("got %s: %s\nwant %s: ...%s...", e.Verdict, e.Summary, verdict, summary)
	}
}

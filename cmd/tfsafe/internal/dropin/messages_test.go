package dropin

import (
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

func TestJSONLinesHoldNoCommandForACIRunner(t *testing.T) {
	var out strings.Builder
	stream := jsonStream{out: &out}
	m := tfmsg.Parse([]byte(`{"@message":"a -> b ##[add-mask]x","type":"log"}`), nil)
	stream.add(&m, m.Line())
	if want := `{"@message":"a -> b #\u0023[add-mask]x","type":"log"}` + "\n"; out.String() != want {
		t.Errorf("got %s, want %s", &out, want)
	}
	stream.fail("Refused", "held by ##vso[task.complete]")
	if got := out.String(); strings.Contains(got, "##") || !strings.Contains(got, "vso[task.complete]") {
		t.Errorf("got %s", got)
	}
}

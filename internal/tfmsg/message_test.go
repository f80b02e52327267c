package tfmsg

import (
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/redact"
)

func TestALineCutShortIsWithheld(t *testing.T) {
	m := Parse([]byte(`{"@level":"info","type":"log","state":{"resources":[{"password":"hunter2"`), redact.New(nil))
	if strings.Contains(m.Text, "hunter2") || !strings.Contains(m.Text, "withheld") {
		t.Errorf("text = %q", m.Text)
	}
}

func TestAFieldOfAnUnexpectedTypeSpoilsOnlyItself(t *testing.T) {
	const line = `{"@message":"a.b: Creating...","type":"apply_start","hook":{"id_value":7,"resource":{"addr":"a.b"},"action":"create"}}`
	m := Parse([]byte(line), redact.New(nil))
	if m.Type != TypeApplyStart || m.Address != "a.b" || m.Action != "create" {
		t.Errorf("message = %+v", m)
	}
}

func TestOnlyTerraformItselfReportsAnInterrupt(t *testing.T) {
	m := Parse([]byte(`{"@message":"Two interrupts received","type":"provision_progress"}`), redact.New(nil))
	if m.Interrupts() != 0 {
		t.Error("a provisioner's output counted")
	}
}

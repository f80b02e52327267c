package tfcli

import (
	"testing"

	"github.com/tfsafe/tfsafe/internal/redact"
)

func TestAColourCodeHidesNoSecret(t *testing.T) {
	got := maskColored("\x1b[1ma\x1b[0m\ncorrect \x1b[0mhorse battery\n", redact.New([]string{"correct horse battery"}))
	if want := "\x1b[1ma\x1b[0m\n(redacted)\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

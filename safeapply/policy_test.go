package safeapply

import (
	"errors"
	"testing"

	"github.com/tfsafe/tfsafe/internal/manifest"
	"github.com/tfsafe/tfsafe/internal/outcome"
)

func TestAPolicyRefusesAnActionItCannotJudge(t *testing.T) {
	m := &manifest.Manifest{Summary: manifest.Summarize(true, []outcome.Change{{Address: "a.b", Action: "teleport"}}, nil)}
	if err := (&Policy{MaxDestroy: new(5)}).check(m); !errors.Is(err, ErrUnknownAction) {
		t.Errorf("with a limit: %v", err)
	}
	if err := (&Policy{}).check(m); err != nil {
		t.Errorf("with no policy: %v", err)
	}
}

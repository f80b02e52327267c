package ledger

import (
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

func TestMain(m *testing.M) {
	testlab.SeedProperties()
	m.Run()
}

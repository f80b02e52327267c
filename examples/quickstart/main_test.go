package main

import (
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

func TestQuickstart(t *testing.T) {
	testlab.Isolate()
	var out testlab.Buffer
	if err := run(testlab.Binary(t), &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, want := range []string{`Output service = "v1 on orders"`, "began applying it", "which is protected"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the output lacks %q:\n%s", want, &out)
		}
	}
}

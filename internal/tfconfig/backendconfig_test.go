package tfconfig_test

import (
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/tfsafe/tfsafe/internal/tfconfig"
)

func TestTheLastBackendConfigWins(t *testing.T) {
	text := cty.StringVal
	block := &tfconfig.BackendBlock{Arguments: map[string]tfconfig.Argument{"region": {Value: text("block")}, "key": {Computed: true}}}
	config := tfconfig.BackendConfig{
		Parse: func(_, value string) cty.Value { return text(value) },
		ReadFile: func(name string) (map[string]tfconfig.Setting, error) {
			return map[string]tfconfig.Setting{"bucket": {Value: text(name)}, "key": {Value: text(name)}}, nil
		},
	}
	if values, err := config.Complete(block); err == nil {
		t.Errorf("a setting that depends on variables gave %#v", values)
	}
	config.Flags = []string{"bucket=pair", "file", "key=a=b", ""}
	want := cty.ObjectVal(map[string]cty.Value{"region": text("block"), "bucket": text("file"), "key": text("a=b")})
	if values, err := config.Complete(block); err != nil || !cty.ObjectVal(values).RawEquals(want) {
		t.Errorf("got %#v, %v", values, err)
	}
}

package tfconfig_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/tfsafe/tfsafe/internal/tfconfig"
)

func TestReadBackendRecord(t *testing.T) {
	for name, c := range map[string]struct {
		text    string
		want    *tfconfig.BackendRecord
		wantErr error
	}{
		"never initialised": {},
		"backend removed":   {text: `{"version": 3, "backend": null}`},
		"cut short":         {text: `{"version": 3, "backend": {"type": "s3"`, wantErr: tfconfig.ErrDamagedRecord},
		"state store":       {text: `{"version": 3, "state_store": {"type": "fs"}}`, wantErr: tfconfig.ErrStateStore},
		"backend": {
			text: `{"version": 3, "backend": {"type": "s3", "config": {"key": "k", "acl": null}, "hash": 4294967295}}`,
			want: &tfconfig.BackendRecord{
				Type:   "s3",
				Config: map[string]json.RawMessage{"key": []byte(`"k"`), "acl": []byte("null")},
				Hash:   4294967295,
			},
		},
	} {
		dir := t.TempDir()
		if c.text != "" {
			if err := os.WriteFile(filepath.Join(dir, "terraform.tfstate"), []byte(c.text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		got, err := tfconfig.ReadBackendRecord(dir)
		if !reflect.DeepEqual(got, c.want) || !errors.Is(err, c.wantErr) {
			t.Errorf("%s: got %+v, %v; want %+v, %v", name, got, err, c.want, c.wantErr)
		}
	}
}

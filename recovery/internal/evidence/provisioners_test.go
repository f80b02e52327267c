package evidence

import (
	"os"
	"path/filepath"
	"testing"
)

func TestMayProvision(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"main.tf": `resource "t" "plain" {}
			resource "t" "overridden" {}
			resource "t" "on_destroy" {
			  provisioner "local-exec" { when = destroy }
			}
			resource "t" "acts" {
			  lifecycle {
			    action_trigger {}
			  }
			}`,
		"override.tf.json": `{"resource": {"t": {"overridden": {"provisioner": [{"local-exec": {"command": "true"}}]}}}}`,
		"inner/main.tf":    `resource "t" "plain" {}`,
		"broken/main.tf":   `resource "t" "plain" {`,
		".terraform/modules/modules.json": `{"Modules": [{"Key": "", "Dir": "."}, {"Key": "a.b", "Dir": "inner"},
			{"Key": "broken", "Dir": "broken"}]}`,
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	e := Evidence{Provisioners: readProvisioners(dir, filepath.Join(dir, ".terraform"))}
	for address, want := range map[string]bool{
		"t.plain[0]": false, "t.on_destroy": false, `module.a["x"].module.b.t.plain`: false,
		"t.overridden": true, "t.acts": true, "t.undeclared": true, "module.broken.t.plain": true,
	} {
		if got := e.MayProvision(address); got != want {
			t.Errorf("%s: got %t", address, got)
		}
	}
}

package tfconfig

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/zclconf/go-cty/cty"
)

func writeFiles(t *testing.T, contents map[string]string) (dir string, files []string) {
	t.Helper()
	dir = t.TempDir()
	for name, content := range contents {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	files, err := Files(dir)
	if err != nil {
		t.Fatal(err)
	}
	return dir, files
}

func declare(kind string) string { return "terraform {\nbackend \"" + kind + "\" {}\n}" }

func TestWhichBackendBlockCounts(t *testing.T) {
	for name, test := range map[string]struct {
		files           map[string]string
		terraform, tofu string
	}{
		"none":      {map[string]string{"main.tf": "", ".hidden.tf": declare("s3")}, "", ""},
		"cloud":     {map[string]string{"main.tf": "terraform {\ncloud {\nworkspaces {}\n}\n}"}, "cloud", "cloud"},
		"override":  {map[string]string{"z.tf": declare("s3"), "a_override.tf": declare("local")}, "local", "local"},
		"both":      {map[string]string{"main.tf": declare("s3"), "main.tofu": declare("gcs")}, "s3", "gcs"},
		"replaced":  {map[string]string{"main.tf.json": `{"terraform":{"backend":{"s3":{}}}}`, "main.tofu.json": "{}"}, "s3", ""},
		"tofu only": {map[string]string{"main.tofu": declare("gcs")}, "gcs", "gcs"},
	} {
		_, files := writeFiles(t, test.files)
		for openTofu, want := range map[bool]string{false: test.terraform, true: test.tofu} {
			block, err := ReadBackendBlock(files, openTofu)
			if err != nil || (block == nil) != (want == "") || block != nil && block.Type != want {
				t.Errorf("%s, OpenTofu %t: got %+v and %v, want %q", name, openTofu, block, err, want)
			}
		}
	}
}

func TestBackendArguments(t *testing.T) {
	_, files := writeFiles(t, map[string]string{"main.tf": `terraform {
  backend "s3" {
    key          = "${var.env}.tfstate"
    use_lockfile = true
    profile      = null
    endpoints    = { s3 = "x" }
    assume_role {}
  }
}`})
	got, err := ReadBackendBlock(files, true)
	want := &BackendBlock{Type: "s3", File: files[0], Line: 2, Arguments: map[string]Argument{
		"key": {Computed: true, Line: 3}, "use_lockfile": {Text: "true", Line: 4}, "profile": {Line: 5}, "endpoints": {Line: 6},
		"assume_role": {Line: 7},
	}}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreTypes(cty.Value{})); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestSyntaxErrorQuotesNothing(t *testing.T) {
	_, files := writeFiles(t, map[string]string{"main.tf.json": "{\n\"password\": hunter2}"})
	_, err := ReadBackendBlock(files, false)
	if e, ok := errors.AsType[*SyntaxError](err); !ok || e.Line != 2 || strings.Contains(e.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestCheckout(t *testing.T) {
	dir, _ := writeFiles(t, map[string]string{".git": "gitdir: elsewhere"})
	if top, found := Checkout(filepath.Join(dir, "envs", "prod")); !found || top != dir {
		t.Errorf("got %q and %t", top, found)
	}
}

func TestRead(t *testing.T) {
	dir, _ := writeFiles(t, map[string]string{"main.tf": declare("s3") + `
resource "terraform_data" "a" {}
variable "name" { sensitive = false }
variable "tags" { type = map(string) }
variable "password" { ephemeral = true }`})
	got, err := Read(dir)
	want := &Module{DeclaresBackend: true, Variables: map[string]Variable{"name": {}, "tags": {Expression: true}, "password": {Secret: true}}}
	want.Defaults = map[string]cty.Value{}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

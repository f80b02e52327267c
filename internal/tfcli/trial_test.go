package tfcli

import (
	"archive/zip"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

func TestATrialKeepsAnEncryptedStateOffTheDisk(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("every command derives a key")
	}
	stack := testlab.NewStack(t, `
terraform {
  encryption {
    key_provider "pbkdf2" "key" {
      passphrase = "correct horse battery staple"
      iterations = 200000
    }
    method "aes_gcm" "method" { keys = key_provider.pbkdf2.key }
    state { method = method.aes_gcm.method }
  }
}
resource "terraform_data" "db" {}`)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	tf, err := New(Config{Dir: stack.Dir, Binary: testlab.Tool(t, "tofu")})
	check(err)
	trial, err := tf.NewTrial(t.Context())
	check(err)
	defer trial.Close()
	check(trial.Import(t.Context(), "terraform_data.db", "hunter2"))
	plan, err := trial.Plan(t.Context())
	check(err)
	if len(plan.ResourceChanges) != 1 || !plan.ResourceChanges[0].Change.Actions.NoOp() {
		t.Errorf("the plan does not have the import: %+v", plan.ResourceChanges)
	}
	encrypted := 0
	check(filepath.WalkDir(filepath.Dir(trial.box.dataDir()), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		_, notZip := zip.NewReader(strings.NewReader(string(data)), int64(len(data)))
		if notZip == nil || strings.Contains(string(data), "hunter2") {
			t.Errorf("%s is in clear", path)
		}
		encrypted += strings.Count(string(data), "encrypted_data")
		return err
	}))
	if encrypted < 2 {
		t.Errorf("found %d encrypted files, want a state and a plan", encrypted)
	}
}

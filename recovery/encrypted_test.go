package recovery_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/safeapply"
)

// The fewest iterations that OpenTofu takes, since every command derives the key.
const encryption = `
variable "passphrase" { sensitive = true }
terraform {
  encryption {
    key_provider "pbkdf2" "key" {
      passphrase    = var.passphrase
      iterations    = 200000
      hash_function = "sha256"
    }
    method "aes_gcm" "method" { keys = key_provider.pbkdf2.key }
    state {
      method   = method.aes_gcm.method
      enforced = true
    }
    plan { method = method.aes_gcm.method }
  }
}
`

func TestEncryptedStateIsMergedAndNeverStoredInClear(t *testing.T) {
	t.Parallel()
	testlab.Once(t, "every command derives a key, and only OpenTofu encrypts")
	s := newSite(t)
	s.Stack = testlab.NewStack(t, encryption+s.Read("backend.tf")+object("base")+object("db",
		fmt.Sprintf("input = sensitive(%q)", secret))+object("hotfix")+object("unsaved"))
	s.Binary = testlab.Tool(t, "tofu")
	s.Write("key.tfvars", `passphrase = "correct horse battery staple"`)
	s.Env = []string{"TF_CLI_ARGS_init=-var-file=key.tfvars", "TF_CLI_ARGS_apply=-var-file=key.tfvars"}
	s.Init()
	versions := s.keepVersions()
	opts := versions.options()
	opts.Runner.VarFiles = []string{"key.tfvars"}
	applying(s.Stack, "base")()
	s.overlap(applying(s.Stack, "hotfix"), applying(s.Stack, "db"))

	// A tfsafe apply then fails to save, so the store gets a version too.
	s.backend.Refuse(http.MethodPost, http.StatusForbidden)
	runner := must(safeapply.New(s.Dir, &safeapply.Options{Binary: s.Binary, Store: s.store, VarFiles: opts.Runner.VarFiles}))(t)
	expectError(t, errorOf(runner.Run(t.Context(), &safeapply.PlanOptions{Targets: []string{"terraform_data.unsaved"}})), safeapply.ErrStateNotSaved)
	s.backend.Intercept(versions.intercept)

	r := s.reconciler(opts)
	expectRows(t, r, "base managed none", "db managed none", "hotfix orphan adopt", "unsaved orphan adopt")
	expect(t, "the changes", changesOf(must(r.Merge(t.Context(), nil))(t)), []string{"restore terraform_data.hotfix", "restore terraform_data.unsaved"})
	result := must(r.Verify(t.Context(), nil))(t)
	expect(t, "the holds lifted, and the work left", []int{len(result.Lifted), len(result.Remaining)}, []int{1, 0})

	kept, states := files(t, s.store.Path()), 0
	kept["the backend"] = string(s.backend.State())
	for path, text := range kept {
		// A store keeps a state in base64, and every state in clear starts alike.
		if strings.Contains(text, secret) || strings.Contains(text, `"state":"ewogICJ2ZXJzaW9uIjo`) || strings.HasSuffix(path, ".tfstate") &&
			!strings.Contains(text, "encrypted_data") {
			t.Errorf("%s is in clear", path)
		}
		if strings.Contains(path, string(recovery.CurrentState)+"-") {
			states++
		}
	}
	expect(t, "the copies of the current state in the evidence", states, 1)
}

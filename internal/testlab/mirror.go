package testlab

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// Mirrored returns the terraform block and the environment with which Terraform
// and OpenTofu find a provider from scripts/tool, such as "local", offline.
func Mirrored(t testing.TB, provider string) (block string, env map[string]string) {
	t.Helper()
	mirror := Tool(t, provider+"-provider")
	hosts, err := os.ReadDir(mirror)
	if err != nil || len(hosts) == 0 {
		t.Fatalf("no provider in %s: %v", mirror, err)
	}
	config := filepath.Join(t.TempDir(), "terraformrc")
	if err := os.WriteFile(config, fmt.Appendf(nil, "provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", mirror), 0o600); err != nil {
		t.Fatal(err)
	}
	block = fmt.Sprintf("terraform {\n  required_providers {\n    %s = { source = \"%s/hashicorp/%[1]s\" }\n  }\n}\n", provider, hosts[0].Name())
	return block, map[string]string{"TF_CLI_CONFIG_FILE": config}
}

package testlab

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Mirrored returns the terraform block and the environment with which Terraform
// and OpenTofu find providers from scripts/tool, such as "local", "random" and "time", offline.
func Mirrored(t testing.TB, providers ...string) (block string, env map[string]string) {
	t.Helper()
	var mirrors, required strings.Builder
	for _, provider := range providers {
		mirror := Tool(t, provider+"-provider")
		hosts, err := os.ReadDir(mirror)
		if err != nil || len(hosts) == 0 {
			t.Fatalf("no provider in %s: %v", mirror, err)
		}
		fmt.Fprintf(&mirrors, "  filesystem_mirror {\n    path = %q\n  }\n", mirror)
		fmt.Fprintf(&required, "    %s = { source = \"%s/hashicorp/%[1]s\" }\n", provider, hosts[0].Name())
	}
	config := filepath.Join(t.TempDir(), "terraformrc")
	if err := os.WriteFile(config, []byte("provider_installation {\n"+mirrors.String()+"}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return "terraform {\n  required_providers {\n" + required.String() + "  }\n}\n", map[string]string{"TF_CLI_CONFIG_FILE": config}
}

// ObjectProvider is [Mirrored] for a provider that makes objects, and for any others that are named.
// Each lab_object is a file in a new directory, env["LAB_OBJECTS"]. Its ID is random, so a second create
// makes a second object, and it can be imported by that ID. Its arguments are optional strings:
//
//	name          replaces the object if it changes
//	password      the same, but it is sensitive, and an import does not get it back
//	delay_before  how long the create takes before the object exists, such as "1s"
//	fail_before   the error with which it then fails, having made nothing
//	delay_after   how long it takes once the object exists
//	wait_for      a file that it then waits for
//	fail_after    the error with which it then fails, without telling Terraform the ID
//	fail_tainted  the same, but it tells the ID, so the object is in state as tainted
func ObjectProvider(t testing.TB, others ...string) (block string, env map[string]string) {
	t.Helper()
	block, env = Mirrored(t, append([]string{"lab"}, others...)...)
	env["LAB_OBJECTS"] = t.TempDir()
	return block, env
}

// Objects returns the IDs of the objects that exist in an [ObjectProvider]'s environment, by name.
func Objects(t testing.TB, env map[string]string) map[string][]string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(env["LAB_OBJECTS"], "*.json"))
	if err != nil {
		t.Fatal(err)
	}
	ids := map[string][]string{}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		var object struct{ Name string }
		if err := json.Unmarshal(data, &object); err != nil {
			t.Fatal(err)
		}
		ids[object.Name] = append(ids[object.Name], strings.TrimSuffix(filepath.Base(file), ".json"))
	}
	return ids
}

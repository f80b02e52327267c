package safeapply_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/safeapply"
)

// Every secret in this file has these letters, which no quoting or escaping changes.
const telltale = "hunter"

// everythingSaid is the log, the events, and what a call returned.
func (c *checkout) everythingSaid(returned ...any) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	encoded, err := json.Marshal([]any{c.events, returned})
	must(c.t, err)
	return fmt.Sprintf("%s\n%s\n%+v", &c.log, encoded, returned)
}

func contentsOf(dir string) string {
	var all strings.Builder
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path) // a directory adds nothing
		all.Write(data)
		return nil
	})
	return all.String()
}

func TestSecretsStayMaskedHoweverTerraformPrintsThem(t *testing.T) {
	c := newSite(t).checkout(`
variable "password" { sensitive = true }
variable "phrase" { sensitive = true }
variable "pin" { sensitive = true }
variable "fallback" {
  sensitive = true
  default   = "hunter-default"
}
variable "users" {
  sensitive = true
  type      = map(object({ token = string }))
}
locals {
  password = nonsensitive(var.password)
}
resource "terraform_data" "a" {
  input = [local.password, jsonencode(local.password), nonsensitive(var.users)["ci"].token, nonsensitive(var.pin), nonsensitive(var.fallback)]
  provisioner "local-exec" {
    command = "printenv SSH_PRIVATE_KEY GOOGLE_CREDENTIALS # ${local.password} ${nonsensitive(var.phrase)}"
  }
}
output "plain" { value = local.password }
output "json" { value = jsonencode({ password = local.password }) }
output "url" { value = "https://db/?p=${urlencode(local.password)}" }
output "basic" { value = base64encode("user:${local.password}") }
output "leaf" { value = [nonsensitive(var.users)["ci"].token] }
output "project" { value = "my-project" }`)
	c.Write("users.auto.tfvars", `users = { ci = { token = "hunter-leaf" } }`)
	c.Write("given.tfvars", "phrase = \"hunter in a file\"\npin = \"zq7xw\"")
	key := "-----BEGIN PRIVATE KEY-----\nMIIEvQhunterBADANBgkq\nBKcwggSjhunterAAoIBAQ\n-----END PRIVATE KEY-----\n"
	result := c.run(safeapply.Options{
		ShowDiff: true, VarFiles: []string{"given.tfvars"}, Vars: map[string]string{"password": `a&b"c\d<é>/%{hunter`},
		Env: map[string]string{
			"SSH_PRIVATE_KEY":    key,
			"GOOGLE_CREDENTIALS": "{\n  \"project_id\": \"my-project\",\n  \"private_key\": " + strconv.Quote(strings.ReplaceAll(key, "B", "G")) + "\n}",
		},
	})
	said := c.everythingSaid(result) + contentsOf(c.site.storeDir)
	wantText(t, said, "will be created", "(local-exec): (redacted)", "(local-exec): {", "-----END PRIVATE KEY-----")
	wantNoText(t, said, telltale)
	wantNoText(t, said, "zq7xw")
	if names := slices.Collect(maps.Keys(result.Outputs)); !slices.Equal(names, []string{"project"}) {
		t.Errorf("outputs = %q", names)
	}
}

func TestASecretThatAProvisionerPrintsInTwoGoesIsMasked(t *testing.T) {
	c := newSite(t).checkout(`
resource "terraform_data" "a" {
  provisioner "local-exec" {
    command = "printf %.12s $API_TOKEN; until [ -e go ]; do sleep 0.05; done; echo $API_TOKEN | cut -c13-"
  }
}`)
	var printed []string
	_, err := c.runner(safeapply.Options{Env: map[string]string{"API_TOKEN": "hunter-first-half-hunter"}, OnEvent: func(e safeapply.Event) {
		if _, line, found := strings.Cut(e.Message, "(local-exec): "); found && !strings.HasPrefix(line, "Executing") {
			printed = append(printed, line)
			c.Write("go", "")
		}
	}}).Run(t.Context(), nil)
	must(t, err)
	if !slices.Equal(printed, []string{"(redacted)", "(redacted)"}) {
		t.Errorf("it printed %q", printed)
	}
}

func TestAMalformedConnectionStringIsNotQuotedBack(t *testing.T) {
	c := newSite(t).localCheckout("terraform {\n  backend \"pg\" {}\n}")
	for _, connection := range []string{
		"postgres://tf:hunter^2@127.0.0.1:1/state",
		"postgres://tf:hunter%zz@127.0.0.1:1/state",
		"postgres://tf:hunter/2@127.0.0.1:1/state",
		"postgres://tf:hunter#2@127.0.0.1:1/state",
		"host=127.0.0.1 port=1 password=a hunter user=tf",
	} {
		err := c.runner(safeapply.Options{}).Init(t.Context(), &safeapply.InitOptions{BackendConfig: map[string]string{"conn_str": connection}})
		wantText(t, fmt.Sprint(err), "(redacted)")
		wantNoText(t, c.everythingSaid(err), telltale)
	}
}

func TestATypoInABackendFileIsNotQuotedBack(t *testing.T) {
	c := newSite(t).localCheckout("terraform {\n  backend \"http\" {}\n}")
	for _, typo := range []string{`pasword = "hunter2"`, `password = "hunter2`, `password: "hunter2"`} {
		c.Write("backend.hcl", "address = \"http://127.0.0.1:1\"\r\n"+typo+"\r\n")
		err := c.runner(safeapply.Options{}).Init(t.Context(), &safeapply.InitOptions{BackendConfigFiles: []string{"backend.hcl"}})
		wantText(t, c.everythingSaid(err), "backend.hcl line 2", "(redacted)")
		wantNoText(t, c.everythingSaid(err), telltale)
	}
}

// terraform_data copies its input to its output, which Terraform does not count as sensitive.
func TestSecretsThatOnlyTheStateOrThePlanKnowsAreMasked(t *testing.T) {
	block, env := testlab.ObjectProvider(t, "random")
	config := block + `
resource "random_password" "a" {
  length  = 20
  special = false
}
resource "terraform_data" "a" { input = { list = [random_password.a.result] } }
output "copy" { value = terraform_data.a.output }
output "open" { value = "in the open" }
`
	c := newSite(t).localCheckout(config)
	opts := safeapply.Options{ShowDiff: true, Env: env}
	first := c.run(opts)
	if names := slices.Collect(maps.Keys(first.Outputs)); !slices.Equal(names, []string{"open"}) {
		t.Errorf("outputs = %q", names)
	}
	outputs, err := c.runner(opts).Outputs(t.Context(), &safeapply.OutputsOptions{Sensitive: true})
	must(t, err)
	var copied struct{ List []string }
	must(t, json.Unmarshal(outputs["copy"].Value, &copied))
	if !outputs["copy"].Sensitive {
		t.Error("the copy is not sensitive")
	}

	c.Write("more.tf", `
variable "given" { sensitive = true }
resource "terraform_data" "b" {
  for_each = toset(terraform_data.a.output.list)
  input    = each.key
}
resource "lab_object" "a" {
  depends_on  = [terraform_data.b]
  password    = "hunter-literal"
  fail_before = "400 Bad Request: ${terraform_data.a.output.list[0]} hunter-literal ${nonsensitive(var.given)}"
}`)
	planner := opts
	planner.Vars = map[string]string{"given": "hunter-given"}
	plan := c.savedPlan(planner)
	failed, err := c.runner(opts).Apply(t.Context(), plan)
	wantText(t, fmt.Sprint(err), "400 Bad Request: (redacted) (redacted) (redacted)")
	_, driftErr := c.runner(planner).Drift(t.Context())
	must(t, driftErr)
	said := c.everythingSaid(first, plan, failed, err) + contentsOf(c.site.storeDir)
	wantText(t, said, `terraform_data.b["(redacted)"] will be created`, `terraform_data.b["(redacted)"]: Refreshing state`)
	wantNoText(t, said, telltale)
	wantNoText(t, said, copied.List[0])
}

func TestASecretInAnInstanceKeyIsMaskedAndTheRestOfTheAddressIsNot(t *testing.T) {
	c := newSite(t).checkout(`
variable "password" { sensitive = true }
resource "terraform_data" "postgres" {
  for_each = toset([nonsensitive(var.password)])
  provisioner "local-exec" { command = "test -f mended" }
}`)
	opts := safeapply.Options{Vars: map[string]string{"password": `a&"hunter`}, Env: map[string]string{"PGPASSWORD": "postgres"}}
	failed, err := c.runner(opts).Run(t.Context(), nil)
	if err == nil {
		t.Fatal("the provisioner did not fail")
	}
	c.Write("mended", "")
	wantNoText(t, c.everythingSaid(failed, err, c.run(opts))+contentsOf(c.site.storeDir), telltale)
	if e := c.awaitEvent(safeapply.EventResourceStarted); e.Address != `terraform_data.postgres["(redacted)"]` {
		t.Errorf("address = %s", e.Address)
	}
}

func TestAKillLeavesNoSecretInTheTemporaryDirectory(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there, the next run cleans up")
	}
	temp := t.TempDir()
	c := newSite(t).checkout(`variable "password" { sensitive = true }` + "\n" + testlab.Gated("a"))
	j := c.job()
	j.Vars = map[string]string{"password": "hunter2"}
	spec, err := json.Marshal(j)
	must(t, err)
	self, err := os.Executable()
	must(t, err)
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), jobVar+"="+string(spec), "TMPDIR="+temp)
	process := testlab.Start(t, cmd)
	c.AwaitStarted("a")
	ours := func() []string {
		paths, _ := filepath.Glob(filepath.Join(temp, "tfsafe*"))
		return paths
	}
	if len(ours()) == 0 {
		t.Fatal("the run keeps nothing in the temporary directory")
	}
	process.Kill()
	testlab.Eventually(t, "the temporary files to go", func() bool { return len(ours()) == 0 })
	wantNoText(t, contentsOf(temp), telltale)
}

func TestATokenInAnAddressOrAJobsURLIsInNoOutputOrRecord(t *testing.T) {
	c := newSite(t).localCheckout(resources("a"))
	server := httptest.NewServer(http.NotFoundHandler()) // no state, and no lock to be had
	defer server.Close()
	address := server.URL + "/token/hunter/state"
	c.Write("backend.tf", "terraform {\n  backend \"http\" {}\n}")
	env := map[string]string{"TF_HTTP_ADDRESS": address, "TF_HTTP_LOCK_ADDRESS": address, "TF_HTTP_UNLOCK_ADDRESS": address}
	origin := &liveness.Origin{Job: &liveness.Job{URL: "https://me:hunter@ci.example.com/jobs?buildId=7&t=hunter"}}
	result, err := c.runner(safeapply.Options{Origin: origin, Env: env}).Run(t.Context(), nil)
	said := c.everythingSaid(result, err) + contentsOf(c.site.storeDir)
	wantText(t, said, "/token/(redacted)/state", "https://ci.example.com/jobs?buildId=7")
	wantNoText(t, said, telltale)
}

package main

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

// With its variables read as empty, this would destroy both resources.
const countedResources = `
variable "n" { default = 0 }
variable "password" {
  default   = ""
  sensitive = true
}
resource "terraform_data" "a" {
  count = var.n
  provisioner "local-exec" { command = "echo it is hunter2-$((1+1))" }
}`

// inShell runs a bash command line in a new directory, and returns its output and the number of instances in the state.
func inShell(t *testing.T, line string) (output string, instances int, err error) {
	t.Helper()
	backend := testlab.HTTPBackend(t)
	stack := testlab.NewStack(t, countedResources+"\nterraform {\n  backend \"http\" {}\n}\n")
	stack.Write("v.tfvars", "n = 2\npassword = \"hunter2-2\"\n")
	stack.Write("backend.hcl", strings.ReplaceAll("address = URL\nlock_address = URL\nunlock_address = URL\n", "URL", `"`+backend.URL()+`"`))

	// A second reader of a named pipe would wait for ever.
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "-ec", `init() { "$TFSAFE_BINARY" init -backend-config=backend.hcl >/dev/null; }`+"\n"+line)
	cmd.Dir = stack.Dir
	cmd.Env = append(os.Environ(), "TFSAFE_BINARY="+stack.Binary, "TFSAFE_STORE="+t.TempDir())
	cmd.WaitDelay = time.Second
	out, err := cmd.CombinedOutput()
	return string(out), strings.Count(string(backend.State()), `"index_key"`), err
}

func TestAFileThatCanBeReadOnlyOnceReachesEveryCommand(t *testing.T) {
	t.Parallel()
	for name, line := range map[string]string{
		"stdin":                 `init; cat v.tfvars | tfsafe run --auto-approve --var-file /dev/stdin`,
		"stdin from a file":     `init; tfsafe run --auto-approve --var-file /dev/stdin <v.tfvars`,
		"inherited":             `init; cat v.tfvars | TF_CLI_ARGS_plan='-var-file /dev/stdin' tfsafe run --auto-approve`,
		"drop-in":               `init; cat v.tfvars | tfsafe tf apply -auto-approve -var n=1 -var-file=/dev/stdin`,
		"drop-in, a named pipe": `init; mkfifo p; cat v.tfvars >p & tfsafe tf apply -auto-approve -var-file=p`,
		"supervised": `init; cat v.tfvars | tfsafe run --auto-approve --detach --json --var-file /dev/stdin >started
			tfsafe attach "$(sed -n 's/.*"run_id": *"\([^"]*\)".*/\1/p' started | tail -1)"`,
		"drop-in, an import": `init; cat v.tfvars | tfsafe tf import -var-file=/dev/stdin 'terraform_data.a[1]' id
			tfsafe run --auto-approve --var-file v.tfvars`,
		"backend settings":       `tfsafe run --auto-approve --backend-config <(cat backend.hcl) --var-file <(cat v.tfvars)`,
		"a named pipe with JSON": `init; mkfifo p.json; echo '{"n": 2, "password": "hunter2-2"}' >p.json & tfsafe run --auto-approve --var-file p.json`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			output, instances, err := inShell(t, line)
			if err != nil || instances != 2 {
				t.Errorf("%d instances, want 2: %v\n%s", instances, err, output)
			}
			if !strings.Contains(output, "it is (redacted)") || strings.Contains(output, "hunter2-2") {
				t.Errorf("the password is not redacted:\n%s", output)
			}
		})
	}
}

func TestAPipedVariableFileThatFails(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ line, want string }{
		"a syntax error":       {`init; echo 'n = = 2' | tfsafe run --auto-approve --var-file /dev/stdin`, "/dev/stdin"},
		"stdin cannot approve": {`init; cat v.tfvars | tfsafe tf apply -var-file=/dev/stdin`, "Enter a value"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			output, instances, err := inShell(t, c.line)
			if err == nil || instances != 0 || !strings.Contains(output, c.want) || strings.Contains(output, "tfsafe-scratch") {
				t.Errorf("%d instances and %v; want a failure that says %q:\n%s", instances, err, c.want, output)
			}
		})
	}
}

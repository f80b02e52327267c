package conformance

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/awslab"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/statelock"
)

// checkWithoutInit compares an initialised checkout with a fresh one.
func checkWithoutInit(t *testing.T, c *checkout) {
	t.Helper()
	want := c.read("")
	got, err := declaration{files: map[string]string{"main.tf": c.backend.block}}.cli(t).DeclaredBackend()
	if want.Type() == statelock.Cloud {
		wantError(t, "a backend whose workspace init chooses", err, statelock.ErrNotInitialized)
	} else if err != nil || got.State() != want.State() {
		t.Errorf("DeclaredBackend = %v, %v; after init it is %v", got, err, want)
	}
}

// A declaration is all that tells init which backend to use.
type declaration struct {
	files, env map[string]string
	settings   tfcli.BackendSettings
	workspace  string
}

// cli returns a fresh checkout, reached through a symbolic link.
func (d declaration) cli(t *testing.T) *tfcli.CLI {
	t.Helper()
	stack := testlab.NewStack(t, "")
	for name, text := range d.files {
		stack.Write(filepath.Join("root", name), text)
	}
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(stack.Path("root"), link); err != nil {
		t.Skip(err)
	}
	cli := must(tfcli.New(tfcli.Config{Dir: link, Binary: stack.Binary, Env: d.env, Workspace: d.workspace}))(t)
	return must(cli.WithBackend(d.settings))(t)
}

// check returns the declared backend, having compared it with what init then records.
func (d declaration) check(t *testing.T) (declared, recorded *statelock.Backend) {
	t.Helper()
	cli := d.cli(t)
	declared = must(cli.DeclaredBackend())(t)
	if _, err := os.Stat(filepath.Join(cli.Dir(), ".terraform")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("looking made a data directory: %v", err)
	}
	exit := must(cli.Init(t.Context(), tfcli.InitArgs{}, tfcli.Watcher{Message: func(*tfmsg.Message) {}, Warn: t.Logf}))(t)
	if exit.Code != 0 {
		t.Fatalf("init failed:\n%s", exit.Stderr())
	}
	recorded = must(cli.Backend())(t)
	if declared.State() != recorded.State() {
		t.Errorf("DeclaredBackend = %v; after init it is %v", declared, recorded)
	}
	return declared, recorded
}

func TestTheDeclaredBackendIsTheOneThatInitRecords(t *testing.T) {
	t.Parallel()
	written := block(statelock.Local, `path = "../block.tfstate"`)
	files := map[string]string{"main.tf": written, "a.tfbackend": `path = "a.tfstate"`, "b.json": `{"path": "b.tfstate"}`}
	for name, d := range map[string]declaration{
		"a relative path": {files: files},
		"an empty block":  {files: map[string]string{"main.tf": block(statelock.Local, "path = null")}},
		"JSON":            {files: map[string]string{"main.tf.json": `{"terraform": {"backend": {"local": {"//": "note", "path": "j.tfstate"}}}}`}},
		"an override":     {files: map[string]string{"main.tf": written, "a_override.tf": block(statelock.Local, `workspace_dir = "w"`)}},
		"a workspace":     {files: files, workspace: "blue", settings: tfcli.BackendSettings{Values: map[string]string{"workspace_dir": "it's ${x}"}}},
		"the last file":   {files: files, settings: tfcli.BackendSettings{Files: []string{"a.tfbackend", "b.json"}}},
		"a file after a value": {
			files: files, env: map[string]string{"TF_CLI_ARGS_init": "-backend-config=path=v.tfstate -backend-config a.tfbackend"},
		},
		"settings after TF_CLI_ARGS_init": {
			files: files, env: map[string]string{"TF_CLI_ARGS_init": "-backend-config=path=v.tfstate"},
			settings: tfcli.BackendSettings{Files: []string{"a.tfbackend"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d.check(t)
		})
	}
}

func TestADeclaredS3BackendHasItsNestedSettings(t *testing.T) {
	if testlab.BinaryName() == "terraform-1.5" {
		t.Skip("nested settings came in 1.6")
	}
	t.Parallel()
	const role = `assume_role = {
  role_arn = "arn:aws:iam::123456789012:role/deploy"
  tags     = { team = "data" }
  policy   = <<-EOT
    {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "s3:*", "Resource": "arn:aws:s3:::$${aws:username}"}]}
  EOT
}`
	partial := testlab.S3Block(awslab.Start(t).URL, awslab.Bucket, "KEY", role, `workspace_key_prefix = ""`, "max_retries = 3")
	declared, recorded := declaration{
		files:     map[string]string{"main.tf": strings.Replace(partial, `key    = "KEY"`, "", 1), "prod.tfbackend": `key = "prod/app.tfstate"`},
		settings:  tfcli.BackendSettings{Files: []string{"prod.tfbackend"}, Values: map[string]string{"encrypt": "true"}},
		workspace: "blue",
	}.check(t)
	for _, name := range []string{"assume_role.role_arn", "assume_role.policy", "endpoints.sts", "max_retries", "use_path_style", "encrypt"} {
		if got, want := declared.Setting(name), recorded.Setting(name); got != want || got == "" {
			t.Errorf("%s is %q; after init it is %q", name, got, want)
		}
	}
	if got, want := declared.Map("assume_role.tags"), recorded.Map("assume_role.tags"); !maps.Equal(got, want) || len(got) == 0 {
		t.Errorf("the role's tags are %v; after init they are %v", got, want)
	}
}

func TestADoubtfulDeclarationIsLeftToInit(t *testing.T) {
	t.Parallel()
	gcs := func(settings string) string { return block(statelock.GCS, "%s", settings) }
	for mention, files := range map[string]map[string]string{
		"prefix depends on variables": {"main.tf": gcs("bucket = \"b\"\nprefix = var.env")},
		"exec depends on variables":   {"main.tf": block(statelock.Kubernetes, "secret_suffix = \"a\"\nexec {\ncommand = var.login\n}")},
		"give bucket too":             {"main.tf": gcs(`prefix = "p"`)},
		"no setting prefx":            {"main.tf": gcs("bucket = \"b\"\nprefx = \"p\"")},
		"different backend blocks":    {"main.tf": gcs(`bucket = "a"`), "main.tofu": gcs(`bucket = "b"`)},
		"must be one of":              {"main.tf": block("oss", `bucket = "b"`)},
		"given backend settings":      {"main.tf": gcs(`bucket = "b"`), ".terraform/tfsafe/backend-1/terraform.tfstate": "{}"},
		"no backend block":            {"main.tf": ""},
		"main.tf:1":                   {"main.tf": "terraform {"},
	} {
		_, err := declaration{files: files}.cli(t).DeclaredBackend()
		if !errors.Is(err, statelock.ErrNotInitialized) || !strings.Contains(err.Error(), mention) {
			t.Errorf("got %v, want ErrNotInitialized with %q", err, mention)
		}
	}
}

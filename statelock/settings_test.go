package statelock_test

import (
	"errors"
	"maps"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
)

type pairs = map[string]string

func TestNewBackendMergesAsInitDoes(t *testing.T) {
	endpoint := testlab.Moto(t)
	create, _ := http.NewRequestWithContext(t.Context(), http.MethodPut, endpoint+"/states", http.NoBody)
	resp, err := http.DefaultClient.Do(create)
	if err != nil {
		t.Fatal(err)
	}
	resp.Body.Close()

	stack := testlab.NewStack(t, "terraform {\n backend \"s3\" {}\n}")
	stack.Write("first.tfbackend", "\ufeff# saved on Windows\r\nbucket = \"overridden\"\r\nkey = \"overridden\"\r\n"+
		"region = \"us-east-1\"\r\nworkspace_key_prefix = \"overridden\"\r\n")
	stack.Write("second.json", `{"bucket": "states", "workspace_key_prefix": null, "skip_credentials_validation": true}`)
	files := []string{"first.tfbackend", "second.json"}
	given := pairs{"key": `team/"a=b".tfstate`, "skip_metadata_api_check": "true"}
	if testlab.BinaryName() == "terraform-1.5" {
		maps.Copy(given, pairs{"force_path_style": "true", "endpoint": endpoint})
	} else {
		maps.Copy(given, pairs{"use_path_style": "1", "skip_requesting_account_id": "true", "endpoints": `{s3="` + endpoint + `"}`})
	}
	args := []string{"init", "-backend-config=" + files[0], "-backend-config=" + files[1]}
	for name, value := range given {
		args = append(args, "-backend-config="+name+"="+value)
	}
	stack.Terraform(args...)

	for _, workspace := range []string{"", "blue"} {
		opts := &statelock.BackendOptions{Workspace: workspace, Dir: stack.Dir}
		want, err := statelock.ReadBackend(stack.Dir, opts)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := statelock.NewBackend(statelock.S3, given, files, opts); err != nil || got.State() != want.State() {
			t.Errorf("got %v, %v; the checkout has %v", got, err, want)
		}
	}
}

func TestNewBackendTakesBlocksAndTheEnvironment(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "hcp.hcl"), "organization = \"acme\"\nworkspaces {\n  prefix = \"app-\"\n}\n")
	writeFile(t, filepath.Join(dir, ".terraform", "environment"), "not-ours")
	b, err := statelock.NewBackend(statelock.Remote, nil, []string{"hcp.hcl"}, &statelock.BackendOptions{Dir: dir, Getenv: env{"TF_WORKSPACE": "blue"}.get})
	if err != nil || b.State().Location != "acme/app-blue at app.terraform.io" {
		t.Errorf("got %v, %v", b, err)
	}
	b, err = statelock.NewBackend(statelock.HTTP, nil, nil, &statelock.BackendOptions{Dir: dir, Getenv: env{"TF_HTTP_ADDRESS": "https://host.test/app"}.get})
	if err != nil || b.String() != "http state https://host.test/app" {
		t.Errorf("got %v, %v", b, err)
	}
}

func TestNewBackendNeverGuesses(t *testing.T) {
	for want, test := range map[string]struct {
		kind            statelock.BackendType
		given           pairs
		file, workspace string
	}{
		"must be one of":                     {kind: "azure"},
		"give key and region too":            {kind: statelock.S3, given: pairs{"bucket": "b", "key": ""}},
		"give container_name too":            {kind: statelock.Azure, given: pairs{"storage_account_name": "a", "key": "k"}},
		"give secret_suffix too":             {kind: statelock.Kubernetes, given: pairs{"host": "cluster.test"}},
		"set conn_str":                       {kind: statelock.Postgres},
		"prefx; the nearest is prefix":       {kind: statelock.GCS, given: pairs{"bucket": "b", "prefx": "team"}},
		"schema; the nearest is schema_name": {kind: statelock.Postgres, given: pairs{"schema": "app"}},
		"the nearest is endpoints":           {kind: statelock.S3, given: pairs{"endpoints.s3": "http://minio.test"}},
		"not a setting's name":               {kind: statelock.Postgres, given: pairs{"postgres://u:" + secret + "@db.test/?sslmode": "disable"}},
		"with its quotes":                    {kind: statelock.S3, given: pairs{"endpoints": "{s3=http://u:" + secret + "@minio.test}"}},
		"b.hcl:1: endpoints takes a list":    {kind: statelock.S3, file: `endpoints = "minio.test"`},
		"b.hcl:1: prefix takes a single":     {kind: statelock.GCS, file: `prefix = ["team"]`},
		"b.hcl:2: there is no setting key":   {kind: statelock.GCS, file: "bucket = \"b\"\nkey = \"team\""},
		"b.hcl:2: Not a constant":            {kind: statelock.GCS, file: "bucket = \"b\"\naccess_token = " + secret},
		"b.hcl:1: Unexpected block":          {kind: statelock.GCS, file: `backend "gcs" { bucket = "b" }`},
		"has no workspaces":                  {kind: statelock.HTTP, given: pairs{"address": "https://host.test"}, workspace: "blue"},
		"path must be absolute":              {kind: statelock.Local},
		"workspace_dir must be absolute":     {kind: statelock.Local, given: pairs{"path": t.TempDir()}, workspace: "blue"},
		"not a valid workspace":              {kind: statelock.GCS, given: pairs{"bucket": "b"}, workspace: "../prod"},
	} {
		file := writeFile(t, filepath.Join(t.TempDir(), "b.hcl"), test.file)
		b, err := statelock.NewBackend(test.kind, test.given, []string{file}, &statelock.BackendOptions{Workspace: test.workspace, Getenv: env{}.get})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v, %v; want an error with %q and no secret", b, err, want)
		}
	}
}

func TestADirectoryWithNoConfigurationHasNoState(t *testing.T) {
	for _, file := range []string{"README.md", "terragrunt.hcl", "envs/prod/main.tf", ".terraform/environment", "terraform.tfstate"} {
		dir := t.TempDir()
		writeFile(t, filepath.Join(dir, file), "")
		if b, err := statelock.ReadBackend(dir, nil); !errors.Is(err, statelock.ErrNoConfiguration) {
			t.Errorf("with only %s: got %v, %v", file, b, err)
		}
	}
}

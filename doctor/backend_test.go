package doctor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/tfsafe/tfsafe/doctor"
	"github.com/tfsafe/tfsafe/statelock"
)

const (
	bucket    = `bucket = "b"`
	key       = `key = "k"`
	encrypt   = `encrypt = true`
	lockFile  = `use_lockfile = true`
	lockTable = `dynamodb_table = "t"`
	address   = `address = "http://127.0.0.1:1/state"`
)

// initialized returns a directory as init leaves it, with these settings from -backend-config.
func initialized(kind, settings string) files {
	return files{"main.tf": block(kind), ".terraform/terraform.tfstate": fmt.Sprintf(`{"backend":{"type":%q,"config":{%s}}}`, kind, settings)}
}

func TestBackendBlocks(t *testing.T) {
	for name, test := range map[string]struct {
		files files
		want  []string
	}{
		"s3, lock file":    {files{"main.tf": block("s3", bucket, key, encrypt, lockFile)}, nil},
		"s3, both":         {files{"main.tf": block("s3", bucket, key, encrypt, lockFile, lockTable)}, nil},
		"s3, neither":      {files{"main.tf": block("s3", bucket, key, encrypt, "# "+lockFile)}, []string{"error locking main.tf:2"}},
		"s3, off":          {files{"main.tf": block("s3", bucket, key, encrypt, `use_lockfile = "false"`)}, []string{"error locking main.tf:6"}},
		"s3, table alone":  {files{"main.tf": block("s3", bucket, key, encrypt, lockTable)}, []string{"warning dynamodb_only main.tf:6"}},
		"s3, unencrypted":  {files{"main.tf": block("s3", bucket, key, lockFile)}, []string{"warning encryption main.tf:2"}},
		"s3, partial":      {files{"main.tf": block("s3", key)}, []string{"warning? locking main.tf:2", "info? encryption main.tf:2"}},
		"s3, partial, on":  {files{"main.tf": block("s3", encrypt, lockFile)}, nil},
		"s3, variable":     {files{"main.tofu": block("s3", bucket, key, encrypt, "use_lockfile = var.lock")}, []string{"warning? locking main.tofu:6"}},
		"s3, after init":   {initialized("s3", `"bucket":"b","key":"k","encrypt":true,"use_lockfile":true`), nil},
		"s3, init, off":    {initialized("s3", `"bucket":"b","key":"k","encrypt":true`), []string{"error locking main.tf:2"}},
		"http, no lock":    {files{"main.tf": block("http", address)}, []string{"error locking main.tf:2"}},
		"http, no unlock":  {files{"main.tf": block("http", address, "lock_"+address)}, []string{"warning locking main.tf:4"}},
		"http":             {files{"main.tf": block("http", address, "lock_"+address, "unlock_"+address)}, nil},
		"http, partial":    {files{"main.tf": block("http")}, []string{"warning? locking main.tf:2"}},
		"consul":           {files{"main.tf": block("consul", `path = "p"`)}, nil},
		"consul, off":      {files{"main.tf": block("consul", "lock = false")}, []string{"error locking main.tf:3"}},
		"gcs always locks": {files{"main.tf": block("gcs")}, nil},
		"json":             {files{"main.tf.json": "{\"terraform\":\n{\"backend\": {\"consul\": {\n\"lock\": false}}}}"}, []string{"error locking main.tf.json:3"}},
		"BOM and CRLF":     {files{"main.tf": "\ufeffterraform {\r\nbackend \"consul\" {\r\nlock = false\r\n}\r\n}\r\n"}, []string{"error locking main.tf:3"}},
		"syntax error":     {files{"main.tf": block("s3", `bucket = "b`)}, []string{"warning? locking main.tf:3"}},
		"no configuration": {files{"README": ""}, []string{"warning? locking"}},
		"changed since init": {
			files{"main.tf": block("consul", "lock = false"), ".terraform/terraform.tfstate": `{"backend":{"type":"local"}}`},
			[]string{"error locking main.tf:3"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			wantFindings(t, examine(t, test.files.write(t), doctor.Options{}), only(doctor.Locking, doctor.DynamoDBOnly, doctor.Encryption), test.want...)
		})
	}
}

func TestAgreesWithCheckLocking(t *testing.T) {
	const base = `"bucket":"b","key":"k","path":"p","address":"http://127.0.0.1:1"`
	for _, kind := range []string{"s3", "http", "consul", "oss", "gcs", "local"} {
		for _, setting := range []string{"", `,"use_lockfile":true`, `,"dynamodb_table":"t"`, `,"lock_address":"a"`, `,"lock":false`, `,"tablestore_table":"t"`} {
			dir := initialized(kind, base+setting).write(t)
			b, err := statelock.ReadBackend(dir, nil)
			must(t, err)
			if report := examine(t, dir, doctor.Options{}); report.HasErrors() != (b.CheckLocking() != nil) {
				t.Errorf("%s with %s: CheckLocking says %v, and doctor %+v", kind, setting, b.CheckLocking(), report.Findings)
			}
		}
	}
}

func TestEnvironment(t *testing.T) {
	checks := only(doctor.Locking, doctor.LockFlag, doctor.LocalBackend, doctor.DefaultStore)
	for name, test := range map[string]struct {
		config string
		opts   doctor.Options
		want   []string
	}{
		"every command":        {"", env("TF_CLI_ARGS", "-no-color -lock=false"), []string{"error lock_flag"}},
		"one command":          {"", env("TF_CLI_ARGS_state_rm", "'--lock=0'"), []string{"error lock_flag"}},
		"other flags":          {"", env("TF_CLI_ARGS_plan", "-lock=true -lock-timeout=0 -refresh=false"), nil},
		"bad quotes":           {"", env("TF_CLI_ARGS", "'-lock=false"), []string{"warning? lock_flag"}},
		"http settings":        {block("http", address), env("TF_HTTP_LOCK_ADDRESS", "a", "TF_HTTP_UNLOCK_ADDRESS", "a"), nil},
		"CI":                   {"", env("CI", "true"), []string{"warning local_backend"}},
		"not CI":               {"", env("CI", "false"), nil},
		"records beside":       {block("gcs"), env("CI", "true"), nil},
		"no place for records": {block("kubernetes"), env("CI", "true"), []string{"warning default_store"}},
		"named store":          {block("kubernetes"), doctor.Options{CustomStore: true, Env: map[string]string{"CI": "1"}}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			wantFindings(t, examine(t, files{"main.tf": test.config}.write(t), test.opts), checks, test.want...)
		})
	}
}

func env(pairs ...string) doctor.Options {
	opts := doctor.Options{Env: map[string]string{"CI": ""}}
	for pair := range slices.Chunk(pairs, 2) {
		opts.Env[pair[0]] = pair[1]
	}
	return opts
}

func TestNetworkFilesystem(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the mount table can be replaced only on Linux")
	}
	dir := files{"shared/main.tf": "", "shared/disk/main.tf": "", "shared-not/main.tf": ""}.write(t)
	mounts := fmt.Sprintf("1 0 8:1 / / rw - ext4 /dev/sda1 rw\n2 1 0:2 / %[1]s/shared rw - nfs4 filer:/x rw\n"+
		"3 2 8:2 / %[1]s/shared/disk rw - xfs /dev/sdb rw\n", dir)
	t.Setenv("HOST_PROC_MOUNTINFO", filepath.Join(files{"mountinfo": mounts}.write(t), "mountinfo"))
	for sub, want := range map[string][]string{"shared": {"warning local_backend"}, "shared/disk": nil, "shared-not": nil} {
		wantFindings(t, examine(t, filepath.Join(dir, sub), doctor.Options{}), only(doctor.LocalBackend), want...)
	}
}

func TestStateInGit(t *testing.T) {
	dir := files{
		"main.tf": "", "ignored.tfstate": "", "tfstate.md": "", "testdata/sample.tfstate": "",
		"envs/é/terraform.tfstate": "", "terraform.tfstate.backup": "", ".gitignore": "ignored.tfstate",
	}.write(t)
	git(t, dir, "init", "-q")
	git(t, dir, "add", ".")
	wantFindings(t, examine(t, dir, doctor.Options{}), only(doctor.StateInGit),
		"error state_in_git envs/é/terraform.tfstate", "error state_in_git terraform.tfstate.backup")

	broken := files{"main.tf": "", ".git": "gitdir: missing"}.write(t)
	wantFindings(t, examine(t, broken, doctor.Options{}), only(doctor.StateInGit), "warning? state_in_git")
}

func TestLocalStateFormat(t *testing.T) {
	for state, want := range map[string][]string{
		"": nil, `{"version":4,"terraform_version":"99.0.0"}`: nil,
		`{"version":5}`: {"error state_format my.state"}, `{"version":4,`: {"error state_format my.state"},
	} {
		dir := files{"main.tf": block("local", `path = "my.state"`), "my.state": state}.write(t)
		wantFindings(t, examine(t, dir, doctor.Options{}), only(doctor.StateFormat), want...)
	}
}

type storage struct {
	on    bool
	rules []string
	err   error
}

func (s storage) Versioned(context.Context, *statelock.Backend) (bool, error) { return s.on, s.err }
func (s storage) Encrypted(context.Context, *statelock.Backend) (bool, error) { return s.on, s.err }
func (s storage) LockExpiries(context.Context, *statelock.Backend) ([]string, error) {
	return s.rules, s.err
}

func TestStorage(t *testing.T) {
	const at = " main.tf:2"
	dir := initialized("s3", `"bucket":"b","key":"k","use_lockfile":true`).write(t)
	for name, test := range map[string]struct {
		storage doctor.Storage
		want    []string
	}{
		"sound":   {storage{on: true}, nil},
		"unsound": {storage{rules: []string{"a rule"}}, []string{"warning versioning" + at, "warning encryption" + at, "warning lock_expiry" + at}},
		"denied": {
			storage{on: true, err: errors.New("denied")},
			[]string{"info? versioning" + at, "info? encryption" + at, "warning encryption" + at, "info? lock_expiry" + at},
		},
		"unsupported": {storage{err: errors.ErrUnsupported}, []string{"info? versioning" + at, "warning encryption" + at}},
		"none":        {nil, []string{"info? versioning" + at, "warning encryption" + at}},
	} {
		t.Run(name, func(t *testing.T) {
			wantFindings(t, examine(t, dir, doctor.Options{Storage: test.storage}), only(doctor.Versioning, doctor.Encryption, doctor.LockExpiry), test.want...)
		})
	}
}

func TestOnlyABucketIsReportedAsUnexamined(t *testing.T) {
	for kind, want := range map[string][]string{"gcs": {"info? versioning main.tf:2"}, "azurerm": {"info? versioning main.tf:2"}, "consul": nil} {
		report := examine(t, initialized(kind, "").write(t), doctor.Options{Storage: storage{err: errors.ErrUnsupported}})
		wantFindings(t, report, only(doctor.Versioning, doctor.Encryption, doctor.LockExpiry), want...)
	}
}

func TestCheckFails(t *testing.T) {
	if _, err := doctor.Check(t.Context(), filepath.Join(t.TempDir(), "missing"), nil); err == nil {
		t.Error("a missing directory got a report")
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := doctor.Check(ctx, t.TempDir(), &doctor.Options{Binary: "/missing"}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v after a cancel", err)
	}
}

func toJSON(t *testing.T, report doctor.Report) string {
	text, err := json.Marshal(report)
	must(t, err)
	return string(text)
}

package doctor_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfsafe/tfsafe/doctor"
	"github.com/tfsafe/tfsafe/internal/testlab"
)

const (
	resource = "resource \"terraform_data\" \"a\" {}\n"
	provider = "provider \"aws\" {}\n"
	hcp      = "terraform {\n  cloud {}\n}\n"
)

var backendChecks = only(doctor.Locking, doctor.DynamoDBOnly, doctor.LocalBackend)

func examineAll(t *testing.T, dir string) doctor.Report {
	t.Helper()
	report, err := doctor.CheckRepository(t.Context(), dir, new(env()))
	must(t, err)
	return report
}

func wantModules(t *testing.T, report doctor.Report, want ...string) {
	t.Helper()
	var got []string
	for _, m := range report.Modules {
		got = append(got, strings.TrimSpace(m.Dir+" "+string(m.Backend)))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("modules (-want +got):\n%s", diff)
	}
}

func notes(report doctor.Report, text string) bool {
	return slices.ContainsFunc(report.Unseen, func(gap string) bool { return strings.Contains(gap, text) })
}

func TestEveryRootIsFound(t *testing.T) {
	top := files{
		"envs/dev/main.tf":       block("s3", bucket, key) + `module "net" { source = "../../lib/net" }`,
		"envs/prod/main.tofu":    block("s3", bucket, key, lockFile),
		"envs/broken/main.tf":    "terraform {",
		"lib/net/main.tf":        provider + resource,
		"modules/unused/main.tf": resource,
		"names/main.tf":          `output "prefix" { value = "acme" }`,
		"sandbox/main.tf":        provider + resource,
		"unsure/main.tf":         resource,

		"envs/dev/.terraform/modules/x/main.tf": block("s3"),
	}.write(t)
	git(t, top, "init", "-q")
	for _, report := range []doctor.Report{examineAll(t, filepath.Join(top, "envs", "prod")), examine(t, top, doctor.Options{})} {
		wantModules(t, report, "envs/broken", "envs/dev s3", "envs/prod s3", "sandbox local", "unsure")
		wantFindings(t, report, backendChecks,
			"error locking envs/dev/main.tf:2", "warning? locking envs/broken/main.tf:1", "warning local_backend sandbox", "info? local_backend unsure")
		if !notes(report, "not checked (1)") {
			t.Errorf("nothing is said of the unused module: %q", report.Unseen)
		}
	}
	wantModules(t, examine(t, filepath.Join(top, "envs"), doctor.Options{}), "envs/broken", "envs/dev s3", "envs/prod s3")
	wantFindings(t, examine(t, filepath.Join(top, "names"), env("CI", "true")), backendChecks)
	wantFindings(t, examineAll(t, files{"modules/a/main.tf": resource}.write(t)), backendChecks, "warning? locking")
}

func TestARepositoryIsOnlyRead(t *testing.T) {
	server := testlab.HTTPBackend(t)
	server.Intercept(func(method string, _ []byte) int {
		t.Errorf("the backend got a %s", method)
		return http.StatusForbidden
	})
	top := files{
		"app/main.tf":                      server.Block(),
		"app/.terraform/terraform.tfstate": fmt.Sprintf(`{"backend":{"type":"http","config":{"address":%[1]q,"lock_address":%[1]q}}}`, server.URL()),
		"terraform":                        "#!/bin/sh\ntouch \"$0.ran\"\n",
	}.write(t)
	opts := doctor.Options{Binary: filepath.Join(top, "terraform"), Live: true}
	report, err := doctor.CheckRepository(t.Context(), filepath.Join(top, "app"), &opts)
	must(t, err)
	for _, report := range []doctor.Report{report, examine(t, top, opts)} {
		wantFindings(t, report, only(doctor.LockCredentials), "warning? lock_credentials")
	}
	if _, err := os.Stat(opts.Binary + ".ran"); err == nil {
		t.Error("the binary was run")
	}
}

// remoteState returns a block that starts on line 1, with one setting on each line from 4.
func remoteState(settings ...string) string {
	return "remote_state {\n  backend = \"s3\"\n  config = {\n" + strings.Join(settings, "\n") + "\n  }\n}\n"
}

func TestTerragruntBackends(t *testing.T) {
	const (
		include  = "include \"root\" {\n  path = find_in_parent_folders(\"root.hcl\")\n}\n"
		source   = "terraform {\n  source = \"../lib//app\"\n}\n"
		generate = "generate \"b\" {\n  path = \"backend.tf\"\n  contents = <<EOF\n%sEOF\n}\n"
		computed = `key = "${path_relative_to_include()}/state"`
	)
	locked, unlocked := remoteState(bucket, computed, lockFile), remoteState(bucket, computed)
	for name, test := range map[string]struct{ unit, root, module, want string }{
		"locked":           {include, locked, "", ""},
		"unlocked":         {include, unlocked, "", "error locking root.hcl:1"},
		"the unit wins":    {unlocked + include, locked, "", "error locking app/terragrunt.hcl:1"},
		"a named table":    {include, remoteState(bucket, key, `dynamodb_table = "${get_aws_account_id()}-locks"`), "", "warning dynamodb_only root.hcl:6"},
		"a computed table": {include, remoteState(bucket, key, `dynamodb_table = get_env("T", "")`), "", "warning? locking root.hcl:6"},
		"off in a local": {
			include, remoteState(bucket, key, "use_lockfile = local.b") + "locals {\n  b = local.a\n  a = false\n}\n", "", "error locking root.hcl:6",
		},
		"merged": {
			include, "remote_state {\n  backend = \"s3\"\n  config = merge({bucket = run_cmd(\"x\")}, {key = \"k\"})\n}\n", "", "error locking root.hcl:1",
		},
		"computed config":  {include, "remote_state {\n  backend = \"s3\"\n  config = merge(local.x.y, {})\n}\n", "", "warning? locking root.hcl:1"},
		"computed backend": {include, "remote_state = local.common.remote_state\n", "", "warning? locking root.hcl:1"},
		"not merged":       {strings.Replace(include, "}", "merge_strategy = \"no_merge\"\n}", 1) + source, locked, "", "warning local_backend app"},
		"lost include":     {"include {\n  path = get_env(\"ROOT\")\n}\n", locked, "", "warning? locking app/terragrunt.hcl"},
		"broken include":   {include, "remote_state {", "", "warning? locking root.hcl:1"},
		"generated":        {include, fmt.Sprintf(generate, block("s3", bucket, computed)), "", "error locking root.hcl:5"},
		"generated, on":    {include, fmt.Sprintf(generate, block("s3", bucket, computed, lockFile)), "", ""},
		"generated, maybe": {include, fmt.Sprintf(generate, block("s3", bucket, key, "use_lockfile = ${local.x}")), "", "warning? locking root.hcl:1"},
		"module adds":      {include + source, unlocked, block("s3", lockFile), ""},
		"module's own":     {source, "", block("s3", bucket, key), "error locking lib/app/main.tf:2"},
		"remote module":    {"terraform {\n  source = \"git::https://git.test/app\"\n}\n", "", "", "warning? locking app/terragrunt.hcl"},
	} {
		t.Run(name, func(t *testing.T) {
			repository := files{"app/terragrunt.hcl": test.unit, "root.hcl": test.root}
			if strings.Contains(test.unit, source) {
				repository["lib/app/main.tf"] = test.module + provider + resource
			}
			top := repository.write(t)
			report := examineAll(t, top)
			wantFindings(t, report, backendChecks, slices.DeleteFunc([]string{test.want}, func(s string) bool { return s == "" })...)
			if len(report.Modules) != 1 || !report.Modules[0].Terragrunt {
				t.Errorf("got %+v", report.Modules)
			}
		})
	}
}

func TestAnIncludedFileIsNoUnit(t *testing.T) {
	const unit = "include {\n  path = find_in_parent_folders()\n}\n"
	top := files{"terragrunt.hcl": remoteState(bucket, key), "a/terragrunt.hcl": unit, "b/terragrunt.hcl": unit, "b/main.tf": block("s3")}.write(t)
	git(t, top, "init", "-q")
	for dir, want := range map[string][]string{".": {"a s3", "b s3"}, "a": {"a s3"}, "b": {"b s3"}} {
		report := examine(t, filepath.Join(top, dir), doctor.Options{})
		wantModules(t, report, want...)
		wantFindings(t, report, backendChecks, "error locking terragrunt.hcl:1")
	}
}

func TestRepeatedFindingsAreGrouped(t *testing.T) {
	repository := files{"z/main.tf": block("consul", "lock = false")}
	for i := range 3 {
		repository[fmt.Sprintf("%d/main.tf", i)] = block("s3", bucket, key, lockTable)
	}
	var got []string
	for _, group := range examineAll(t, repository.write(t)).Groups() {
		got = append(got, fmt.Sprint(group[0].Check, " ", len(group)))
	}
	if want := []string{"locking 1", "encryption 3", "dynamodb_only 3", "shared_state 2"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHCPQueuesItsOwnRuns(t *testing.T) {
	workflow := func(dir string) string {
		return "jobs:\n  apply:\n    steps:\n      - run: terraform -chdir=" + dir + " apply saved\n"
	}
	repository := files{"envs/a/main.tf": hcp, ".github/workflows/a.yml": workflow("envs/a"), ".github/workflows/any.yml": workflow("$DIR")}
	report := examineAll(t, repository.write(t))
	if wantFindings(t, report, only(doctor.Concurrency)); !notes(report, "remote execution") {
		t.Errorf("the assumption is not stated: %q", report.Unseen)
	}
	repository["envs/b/main.tf"] = block("gcs")
	wantFindings(t, examineAll(t, repository.write(t)), only(doctor.Concurrency), "warning concurrency .github/workflows/any.yml:2")
}

func TestItSaysWhenItSawNoApply(t *testing.T) {
	for script, saw := range map[string]bool{
		"terraform plan": false, "echo terraform apply": false, "kubectl apply -f x": false, "terraform apply saved": true, "tfsafe run": true,
	} {
		if report := examine(t, files{"main.tf": hcp, "ci.sh": script}.write(t), doctor.Options{}); notes(report, "runs an apply") == saw {
			t.Errorf("with %q: %q", script, report.Unseen)
		}
	}
}

func TestTwoRootsThatNameOneState(t *testing.T) {
	s3 := func(key string, more ...string) string {
		return block("s3", append([]string{`key = ` + key, `bucket = "b"`}, more...)...)
	}
	unit := `include { path = find_in_parent_folders("root.hcl") }`
	report := examineAll(t, files{
		"a/main.tf":          s3(`"prod"`),
		"copy/main.tf":       s3(`"prod"`, `encrypt = true`),
		"dev/main.tf":        s3(`"dev"`),
		"minio/main.tf":      s3(`"prod"`, `endpoints = { s3 = "https://minio.test" }`),
		"examples/a/main.tf": s3(`"prod"`),
		"computed1/main.tf":  s3(`var.key`),
		"computed2/main.tf":  s3(`var.key`),
		"partial1/main.tf":   block("gcs", `bucket = "b"`),
		"partial2/main.tf":   block("gcs", `bucket = "b"`),
		"live/root.hcl":      "remote_state {\nbackend = \"s3\"\nconfig = { bucket = \"b\", key = path_relative_to_include() }\n}",

		"fixed/root.hcl":         "remote_state {\nbackend = \"s3\"\nconfig = { bucket = \"b\", key = \"dev\" }\n}",
		"fixed/x/terragrunt.hcl": unit,
		"live/x/terragrunt.hcl":  unit,
		"live/y/terragrunt.hcl":  unit,
	}.write(t))
	wantFindings(t, report, only(doctor.SharedState), "warning shared_state copy/main.tf:3", "warning shared_state fixed/x")
}

func TestAStoreInTheSettingsFileCounts(t *testing.T) {
	repository := files{
		".github/workflows/a.yml": "jobs:\n  a:\n    runs-on: ubuntu-latest\n    steps:\n      - run: tfsafe run\n",
		".tfsafe.hcl":             "max_destroy = 0",
		"app/main.tf":             block("gcs"),
	}
	wantFindings(t, examineAll(t, repository.write(t)), only(doctor.DefaultStore))
	repository["app/main.tf"] = block("kubernetes")
	wantFindings(t, examineAll(t, repository.write(t)), only(doctor.DefaultStore), "warning default_store .github/workflows/a.yml:2")
	repository[".tfsafe.hcl"] = `store = "s3://records/ci"`
	wantFindings(t, examineAll(t, repository.write(t)), only(doctor.DefaultStore))
}

func TestSuppression(t *testing.T) {
	const (
		old, older, why = "error locking old/main.tf:2", "error locking older/main.tf:2", `reason = "retired in March"`
		refused         = "warning suppression .tfsafe-ignore.hcl:1"
	)
	ignore := func(check string, settings ...string) string {
		return fmt.Sprintf("ignore %q {\n%s\n}\n", check, strings.Join(settings, "\n"))
	}
	for text, want := range map[string][]string{
		ignore("locking", why):                           nil,
		ignore("locking", why, `paths = ["./old/"]`):     {older},
		ignore("locking", why, `paths = ["*er/*.tf"]`):   {old},
		ignore("locking", why, `paths = ["new"]`):        {old, older, "info suppression .tfsafe-ignore.hcl:1"},
		ignore("versioning", why):                        {old, older},
		ignore("locking", `reason = " "`):                {old, older, refused},
		ignore("locking"):                                {old, older, refused},
		ignore("lockign", why):                           {old, older, refused},
		ignore("locking", why, `path = ["old"]`):         {old, older, refused},
		ignore("locking", why, `paths = []`):             {old, older, refused},
		ignore("locking", why, `paths = "old"`):          {old, older, refused},
		ignore("locking", why, `paths = [var.x]`):        {old, older, refused},
		ignore("locking", why, `paths = ["["]`):          {old, older, refused},
		"locking = false\n" + ignore("locking", why, ""): {old, older, refused},
	} {
		unlocked := block("s3", bucket, key)
		report := examineAll(t, files{"old/main.tf": unlocked, "older/main.tf": unlocked, ".tfsafe-ignore.hcl": text}.write(t))
		t.Log(text)
		wantFindings(t, report, only(doctor.Locking, doctor.Suppression), want...)
		if left := min(len(want), 2); len(report.Suppressed) != 2-left || report.HasErrors() != (left > 0) {
			t.Errorf("got %+v", report)
		}
		for _, s := range report.Suppressed {
			if s.Reason != "retired in March" {
				t.Errorf("got %+v", s)
			}
		}
	}
}

func TestItSaysWhenAPipelineIsKeptElsewhere(t *testing.T) {
	for step, foreign := range map[string]bool{
		"template: steps/terraform.yml@shared": true, "uses: acme/ci/.github/workflows/tofu.yml@v1": true,
		"template: steps/terraform.yml": false, "uses: hashicorp/setup-terraform@v3": false,
	} {
		if report := examineAll(t, files{"ci.yml": "steps:\n  - " + step}.write(t)); notes(report, "other repositories") != foreign {
			t.Errorf("with %q: %q", step, report.Unseen)
		}
	}
}

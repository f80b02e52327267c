package auto_test

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/auto"
	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/store"
)

type texts = map[string]string

// tree writes files in a new directory, and returns its real path.
func tree(t *testing.T, files texts) string {
	t.Helper()
	top, err := filepath.EvalSymlinks(t.TempDir())
	for name, content := range files {
		path := filepath.Join(top, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600))
	}
	if err != nil {
		t.Fatal(err)
	}
	return top
}

func load(t *testing.T, dir string, given *auto.Config) *auto.Config {
	t.Helper()
	config, err := auto.Load(dir, given)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestEverySettingOfAFile(t *testing.T) {
	const file = `# comment
store                  = "s3://acme/tfsafe"
probe_cloudtrail       = true
cloudtrail_region      = ["us-east-1", "eu-west-1"]
cloudtrail_user        = "deploy"
cloudtrail_window      = "40m"
probe_github           = "true"
github_repo            = "acme/infra"
probe_gitlab           = true
gitlab_project         = [42]
probe_kubernetes       = true
kubernetes_namespace   = "ci,jobs"
max_age                = "1h"
max_destroy            = 0
protect                = ["db[\"a,b\"]", "module.data"]
refuse_recreate        = true
change_policy          = ["merge", "dev/*=none"]
lock_timeout           = 0
reclaim                = true
kill_after             = "1h30m"
interrupt_on_lock_loss = true
`
	want := &auto.Config{
		Store: "s3://acme/tfsafe",
		Probes: auto.Probes{
			CloudTrail: true, CloudTrailRegions: []string{"us-east-1", "eu-west-1"}, CloudTrailUser: "deploy", CloudTrailWindow: 40 * time.Minute,
			GitHub: true, GitHubRepositories: []string{"acme/infra"}, GitLab: true, GitLabProjects: []string{"42"},
			Kubernetes: true, KubernetesNamespaces: []string{"ci", "jobs"},
		},
		Options: safeapply.Options{
			Policy: safeapply.Policy{
				MaxAge: time.Hour, MaxDestroy: new(0), RefuseRecreate: true,
				Protected: []string{`db["a,b"]`, "module.data"}, Expected: []string{`db["a,b"]`, "module.data"},
			},
			ChangeLocks: changelock.Options{Rules: []changelock.Rule{{Policy: changelock.Merge}, {Dir: "dev/*", Policy: changelock.None}}},
			LockTimeout: safeapply.NoWait, Reclaim: true, KillAfter: 90 * time.Minute, InterruptOnLockLoss: true,
		},
	}
	for _, saved := range []string{file, "\ufeff" + strings.ReplaceAll(file, "\n", "\r\n"), strings.TrimSpace(file)} {
		if got := load(t, tree(t, texts{".tfsafe.hcl": saved}), nil); !reflect.DeepEqual(got, want) {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
	}
}

func TestWhichFilesApply(t *testing.T) {
	root := tree(t, texts{
		".tfsafe.hcl":                "not ours to read",
		"repo/.git":                  "gitdir: elsewhere",
		"repo/.tfsafe.hcl":           "store = \"records\"\nreclaim = true\nprotect = [\"a\"]\nmax_age = \"1h\"",
		"repo/envs/.tfsafe.hcl":      "reclaim = false\nmax_age = \"2h\"",
		"repo/envs/prod/.tfsafe.hcl": "protect = []\nmax_age = \"3h\"",
		"repo/envs/dev/.tfsafe.hcl":  `store = "../../dev-records"`,
		"loose/main.tf":              "",
	})
	if err := os.Symlink(filepath.Join(root, "repo/envs/prod"), filepath.Join(root, "link")); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", root)
	prod := auto.Config{Store: filepath.Join(root, "repo/records")}
	prod.Options.Policy = safeapply.Policy{MaxAge: 3 * time.Hour, Protected: []string{"a"}, Expected: []string{}}
	for dir, want := range map[string]auto.Config{"repo/envs/prod": prod, "link": prod, "repo/envs/prod/deleted": prod, "loose": {}} {
		if got := load(t, filepath.Join(root, dir), nil); !reflect.DeepEqual(*got, want) {
			t.Errorf("%s: got %+v, want %+v", dir, got, want)
		}
	}
	if got := load(t, filepath.Join(root, "repo/envs/dev"), nil).Store; got != filepath.Join(root, "repo/dev-records") {
		t.Errorf("dev's store is %s", got)
	}

	if err := os.Symlink("moved", filepath.Join(root, "loose/.tfsafe.hcl")); err != nil {
		t.Fatal(err)
	}
	if _, err := auto.Load(filepath.Join(root, "loose"), nil); err == nil {
		t.Error("a file that cannot be read counts as none")
	}
}

func TestATreeWithoutGitNeedsItsTopMarked(t *testing.T) {
	const policy = "max_destroy = 0\n"
	for name, c := range map[string]struct {
		top, own string
		// isLike is what the top directory is: "home", "tmp" or neither.
		isLike          string
		refused, obeyed bool
	}{
		"unmarked":                 {top: policy, refused: true},
		"unmarked, with own file":  {top: policy, own: "reclaim = true", refused: true},
		"with no setting":          {top: "# nothing yet"},
		"marked false":             {top: policy + "root = false", refused: true},
		"marked":                   {top: policy + "root = true", own: "reclaim = true", obeyed: true},
		"own file is the top":      {top: policy, own: "root = true"},
		"in a home directory":      {top: policy, isLike: "home"},
		"marked, in home":          {top: policy + "root = true", isLike: "home", obeyed: true},
		"in a directory like /tmp": {top: policy, isLike: "tmp"},
	} {
		t.Run(name, func(t *testing.T) {
			top := tree(t, texts{".tfsafe.hcl": c.top, "envs/prod/.tfsafe.hcl": c.own})
			switch c.isLike {
			case "home":
				t.Setenv("HOME", top)
			case "tmp":
				if err := os.Chmod(top, os.ModeSticky|0o777); err != nil {
					t.Fatal(err)
				}
			}
			config, err := auto.Load(filepath.Join(top, "envs/prod"), nil)
			if c.refused {
				wantInvalid(t, err, filepath.Join(top, ".tfsafe.hcl")+" would be skipped")
			} else if err != nil || (config.Options.Policy.MaxDestroy != nil) != c.obeyed {
				t.Errorf("got %+v, %v", config, err)
			}
		})
	}
}

func TestAStrangersFileIsNeverObeyed(t *testing.T) {
	top := tree(t, texts{".tfsafe.hcl": "root = true\nstore = \"theirs\"", "mine/main.tf": ""})
	if os.Chown(filepath.Join(top, ".tfsafe.hcl"), os.Getuid()+1, -1) != nil {
		t.Skip("only root can give a file away")
	}
	if got := load(t, filepath.Join(top, "mine"), nil).Store; got != "" {
		t.Errorf("the store is %s", got)
	}
	if err := errors.Join(os.Chmod(top, os.ModeSticky|0o777), os.Mkdir(filepath.Join(top, ".git"), 0o700)); err != nil {
		t.Fatal(err)
	}
	if got := load(t, filepath.Join(top, "mine"), nil).Store; got != "" {
		t.Errorf("with .git in a directory like /tmp, the store is %s", got)
	}
}

func TestProtectedAddressesAddUp(t *testing.T) {
	top := tree(t, texts{".git": "", ".tfsafe.hcl": `protect = ["top", "own"]`, "prod/.tfsafe.hcl": `protect = "own"`})
	t.Setenv("TFSAFE_PROTECT", "variable")
	given := &auto.Config{Options: safeapply.Options{Policy: safeapply.Policy{Protected: []string{"given"}}}}
	flagged, err := auto.FromFlags(filepath.Join(top, "prod"), func(name string) ([]string, bool) { return []string{"given"}, name == "protect" })
	if err != nil {
		t.Fatal(err)
	}
	want := safeapply.Policy{Protected: []string{"given", "variable", "own", "top"}, Expected: []string{"given", "variable", "own"}}
	for _, config := range []*auto.Config{load(t, filepath.Join(top, "prod"), given), flagged} {
		if got := config.Options.Policy; !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestFilesThatWouldCrashOrHangMeetALimit(t *testing.T) {
	for value, want := range map[string]string{
		strings.Repeat("[", 200_000):       "limit of 100",
		strings.Repeat("[)", 100_000):      "limit of 100",
		strings.Repeat(`"${`, 50_000):      "limit of 100",
		strings.Repeat("!", 200_000) + "1": "limit of 1000",
		strings.Repeat(" ", 1<<20) + "1":   "limit of 1 MiB",
		strings.Repeat("9", 200_000):       "100 digits",
		"1e99999999":                       "in its exponent",
		"1e-99999999":                      "in its exponent",
	} {
		dir := tree(t, texts{"a/.tfsafe.hcl": "max_destroy = " + value, "b.hcl": "key = " + value})
		_, err := auto.Load(filepath.Join(dir, "a"), nil)
		wantInvalid(t, err, want)
		_, err = auto.Load(dir, &auto.Config{Options: safeapply.Options{BackendConfigFiles: []string{"b.hcl"}}})
		wantInvalid(t, err, want)
	}
	for value, want := range (texts{strings.Repeat("[", 200_000): "limit of 100", "1e99999999}": "in its exponent"}) {
		dir := tree(t, texts{"b.json": `{"key": ` + value})
		_, err := auto.Load(dir, &auto.Config{Options: safeapply.Options{BackendConfigFiles: []string{"b.json"}}})
		wantInvalid(t, err, want)
	}
}

func TestGivenBeatsVariablesWhichBeatFiles(t *testing.T) {
	dir := tree(t, texts{".tfsafe.hcl": "max_age = \"1h\"\nkill_after = \"1h\"\nlock_timeout = \"1h\"\nreclaim = true\ngithub_repo = \"a/b\""})
	t.Setenv("TFSAFE_MAX_AGE", "overruled, so never read")
	t.Setenv("TFSAFE_KILL_AFTER", "2h")
	t.Setenv("TFSAFE_LOCK_TIMEOUT", "")
	t.Setenv("TFSAFE_PROBE_GITHUB", "false")
	t.Setenv("TFSAFE_WORKSPACE", "process")
	t.Setenv("TFSAFE_VAR", "a=1\r\nb=x=y\r\n")
	given := &auto.Config{Options: safeapply.Options{
		Policy: safeapply.Policy{MaxAge: 3 * time.Hour}, Env: texts{"TFSAFE_WORKSPACE": "blue", "TFSAFE_RECLAIM": "false"},
	}}
	want := *given
	want.Options.KillAfter, want.Options.LockTimeout, want.Options.Workspace, want.Options.Vars = 2*time.Hour, time.Hour, "blue", texts{"a": "1", "b": "x=y"}
	if got := load(t, dir, given); !reflect.DeepEqual(*got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	if given.Options.KillAfter != 0 {
		t.Error("Load changed what it was given")
	}
}

func TestBackendSettingsComeFromOneSource(t *testing.T) {
	env := texts{"TFSAFE_BACKEND": "s3", "TFSAFE_BACKEND_CONFIG": "prod.tfbackend\nkey=a=b"}
	got := load(t, t.TempDir(), &auto.Config{Options: safeapply.Options{Env: env}}).Options
	if got.Backend != "s3" || !reflect.DeepEqual(got.BackendConfig, texts{"key": "a=b"}) || !slices.Equal(got.BackendConfigFiles, []string{"prod.tfbackend"}) {
		t.Errorf("got %+v", got)
	}
	got = load(t, t.TempDir(), &auto.Config{Options: safeapply.Options{Env: env, BackendConfigFiles: []string{"dev.tfbackend"}}}).Options
	if len(got.BackendConfig) != 0 || !slices.Equal(got.BackendConfigFiles, []string{"dev.tfbackend"}) {
		t.Errorf("got %+v", got)
	}
}

func wantInvalid(t *testing.T, err error, mention string) {
	t.Helper()
	if safeapply.CategoryOf(err) != safeapply.CategoryInvalid || !strings.Contains(err.Error(), mention) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v, want an invalid setting that mentions %q and no secret", err, mention)
	}
}

func TestFaultsInAFileAreNamed(t *testing.T) {
	for line, want := range map[string]string{
		`stor = "x"`:                            "there is no setting stor; the nearest is store",
		`lock-timeout = "5m"`:                   "there is no setting lock-timeout; the nearest is lock_timeout",
		`TFSAFE_STORE = "x"`:                    "there is no setting TFSAFE_STORE; the nearest is store",
		`probe_githib = true`:                   "there is no setting probe_githib; the nearest is probe_github",
		`workspace = "prod"`:                    "workspace can choose a state",
		`backend_config = ["password=hunter2"]`: "backend_config can choose a state",
		`var_file = "prod.tfvars"`:              "var_file can choose a state",
		`binary = "./terraform"`:                "binary names a program",
		`probe_command = ["./check"]`:           "probe_command names a program",
		`auto-approve = true`:                   "auto-approve is a decision about one command",
		`attest = "always"`:                     "attest is a decision about one command",
		`expect_digest = "abc"`:                 "expect_digest is a decision about one command",
		`lock_timeout = 30`:                     "lock_timeout must be a duration",
		`max_age = "0s"`:                        "max_age must be above zero",
		`max_destroy = -1`:                      "max_destroy must be a whole number",
		`max_destroy = 1.5`:                     "max_destroy must be a whole number",
		`max_destroy = null`:                    "max_destroy is null",
		`max_destroy = []`:                      "max_destroy takes a single value",
		`protect = ["a", ""]`:                   "protect is empty",
		`protect = {a = 1}`:                     "protect takes a list",
		`probe_github = "yes"`:                  "probe_github must be true or false",
		`change_policy = "sometimes"`:           `change_policy: "sometimes" is not a change policy`,
		`max_destroy = "1e99999999" + 0`:        "Not a constant",
		`max_destroy = -"1e99999999"`:           "Not a constant",
		`protect = [for a in ["a"] : a]`:        "Not a constant",
		`root = "yes"`:                          "root must be true or false",
		`store = ""`:                            "store is empty",
		`store = " s3://acme"`:                  "store has a space",
		`store = "$HOME/records"`:               "store cannot hold a variable",
		`store = "${var.hunter2}"`:              "Not a constant",
		`store = postgres://u:hunter2@db`:       "Missing newline after argument",
		"# limits\rmax_destroy = 0":             "A line ends in CR alone",
		`reclaim = false`:                       "Attribute redefined",
	} {
		// The nearer file overrides some of these, and they are faults all the same.
		top := tree(t, texts{".git": "", ".tfsafe.hcl": "reclaim = true\n" + line + "\n", "prod/.tfsafe.hcl": `store = "records"`})
		_, err := auto.Load(filepath.Join(top, "prod"), nil)
		wantInvalid(t, err, filepath.Join(top, ".tfsafe.hcl")+":2: "+want)
	}
}

func TestFaultsInAVariableAreNamed(t *testing.T) {
	for name, value := range (texts{
		"TFSAFE_MAX_DESTROY": "", "TFSAFE_PROTECT": " \n", "TFSAFE_LOCK_TIMEOUT": "soon", "TFSAFE_VAR": "hunter2",
		"TFSAFE_STORE": "", "TFSAFE_WORKSPACE": "", "TFSAFE_BACKEND": "", "TFSAFE_BACKEND_CONFIG": "", "TFSAFE_VAR_FILE": "",
	}) {
		_, err := auto.Load(t.TempDir(), &auto.Config{Options: safeapply.Options{Env: texts{name: value}}})
		wantInvalid(t, err, name+" ")
	}
}

func TestTildeIsTheHomeDirectoryOrAnError(t *testing.T) {
	home := t.TempDir()
	config := load(t, tree(t, texts{".tfsafe.hcl": `store = "~/records"`}), &auto.Config{Options: safeapply.Options{Env: texts{"HOME": home}}})
	if got := connect(t, config).Options.Store.(*store.Dir).Path(); got != filepath.Join(home, "records") {
		t.Errorf("the store is %s", got)
	}
	for location, home := range (texts{"~deploy/records": home, "~/records": ""}) {
		config := auto.Config{Store: location, Options: safeapply.Options{Env: texts{"HOME": home, "USERPROFILE": ""}}}
		_, err := config.Connect(t.Context())
		wantInvalid(t, err, "write the whole path")
	}
}

func TestWhatTheCallerBuiltIsKept(t *testing.T) {
	own, err := store.NewDir(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	first := connect(t, parse(t, "--probe-gitlab")).Options.Probes
	dir := tree(t, texts{".tfsafe.hcl": "store = \"unsupported://\"\nprobe_github = true"})
	got := connect(t, load(t, dir, &auto.Config{Options: safeapply.Options{Store: own, Probes: first, Env: texts{"TFSAFE_STORE": ""}}})).Options
	if got.Store != own || len(got.Probes) != 2 || !slices.Equal(got.Probes[:1], first) {
		t.Errorf("got %+v", got)
	}
}

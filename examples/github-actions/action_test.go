//go:build linux

package githubactions_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

type action struct {
	Inputs map[string]struct{ Default string }
	Runs   struct{ Steps []step }
}

func readAction(t *testing.T, path string) (a action) {
	data, err := os.ReadFile(path)
	if err == nil {
		err = yaml.Unmarshal(data, &a)
	}
	if err != nil {
		t.Fatal(err)
	}
	return a
}

// bareJob has no tfsafe, and has these folders on PATH beside the system's.
func bareJob(t *testing.T, path ...string) *job {
	t.Parallel()
	j := newRepository(t, "deploy.yml").job("plan", 0, first)
	checkout := filepath.Join(t.TempDir(), "_actions", "org", "tfsafe", "v1.2.3")
	if err := os.MkdirAll(filepath.Dir(checkout), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(testlab.Root(), checkout); err != nil {
		t.Fatal(err)
	}
	j.Write("path", "")
	j.Write("env", "")
	j.Write("outputs", "")
	delete(j.repo.Env, "TFSAFE_DIR")
	j.Env = slices.DeleteFunc(j.Env, func(entry string) bool { return strings.HasPrefix(entry, "TFSAFE_BINARY=") })
	j.Env = append(j.Env, "RUNNER_OS=Linux", "RUNNER_TEMP="+t.TempDir(), "GITHUB_ACTION_PATH="+checkout,
		"GITHUB_PATH="+j.Path("path"), "GITHUB_ENV="+j.Path("env"), "PATH="+strings.Join(append(path, "/usr/bin", "/bin"), ":"))
	return j
}

// useAction runs the steps of the repository's own action, and passes on what they add to the environment.
func (j *job) useAction(with map[string]string, code int, says string) (usedSetupGo bool) {
	t := j.repo.t
	t.Helper()
	a := readAction(t, filepath.Join(testlab.Root(), "action.yml"))
	for name, input := range a.Inputs {
		j.contexts["inputs."+name] = input.Default
	}
	for name, value := range with {
		j.contexts["inputs."+name] = value
	}
	for i, s := range a.Runs.Steps {
		runs, known := map[string]bool{
			"":                                   true,
			"inputs.archive == ''":               j.contexts["inputs.archive"] == "",
			"steps.go.outputs.missing == 'true'": strings.Contains(j.Read("outputs"), "missing=true\n"),
		}[s.If]
		switch {
		case !known || strings.Contains(s.Run, "${{"):
			t.Fatalf("a step has an unknown condition, or an expression in its script: %+v", s)
		case !runs:
		case s.Uses != "":
			return true
		case i < len(a.Runs.Steps)-1:
			j.expect(j.shell(s), 0, "")
		default:
			j.expect(j.shell(s), code, says)
		}
	}
	for _, entry := range slices.Backward(j.Env) {
		if path, ok := strings.CutPrefix(entry, "PATH="); ok {
			j.Env = append(j.Env, "PATH="+strings.ReplaceAll(j.Read("path"), "\n", ":")+path)
			break
		}
	}
	j.Env = append(j.Env, strings.Fields(j.Read("env"))...)
	return false
}

func (j *job) sh(script, says string) {
	j.repo.t.Helper()
	j.expect(j.shell(step{Run: script}), 0, says)
}

// release returns the inputs for an archive at a URL. Its tfsafe is a link to the one that TestMain built.
func release(t *testing.T) map[string]string {
	program, err := exec.LookPath("tfsafe")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := os.Symlink(program, filepath.Join(dir, "tfsafe")); err != nil {
		t.Fatal(err)
	}
	archive, err := exec.Command("tar", "-czf", "-", "-C", dir, "tfsafe").Output()
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(archive) }))
	t.Cleanup(server.Close)
	return map[string]string{"archive": server.URL + "/tfsafe.tar.gz", "sha256": fmt.Sprintf("%x", sha256.Sum256(archive)), "drop-in": "true"}
}

func TestTheActionBuildsItsOwnCheckout(t *testing.T) {
	testlab.Once(t, "it links the program")
	compiler, err := exec.LookPath("go")
	if err != nil {
		t.Fatal(err)
	}
	j := bareJob(t, filepath.Dir(compiler), filepath.Dir(testlab.Binary(t)))
	j.Env = append(j.Env, "GOOS=plan9", "GOWORK=/missing/go.work") // for the job's own code
	if j.useAction(nil, 0, "tfsafe v1.2.3") {
		t.Fatal("it replaced a Go that would do")
	}
	j.sh("tfsafe version", "tfsafe v1.2.3")
	j.sh("command -v "+filepath.Base(j.Binary), j.Binary)
}

func TestTheActionSetsUpGoIfTheJobsIsTooOld(t *testing.T) {
	old := filepath.Join(t.TempDir(), "go")
	if err := os.Symlink(testlab.Script(t, "exit 1"), old); err != nil {
		t.Fatal(err)
	}
	if !bareJob(t, filepath.Dir(old)).useAction(nil, 0, "") {
		t.Error("it did not use setup-go")
	}
}

func TestTheActionGuardsWhatTheJobHas(t *testing.T) {
	j := bareJob(t, filepath.Dir(testlab.Binary(t)))
	name := filepath.Base(j.Binary)
	j.useAction(release(t), 0, name+" now goes through tfsafe")
	j.sh("ls $(cat path) | wc -l", "2\n") // no link to a product that is not there
	j.sh(fmt.Sprintf("cd envs/prod; %[1]s init; %[1]s apply -auto-approve", name), "Apply complete!")
	j.sh("cd envs/prod; tfsafe audit", "apply by")
}

// wrapper does what those of setup-terraform and setup-opentofu do.
const wrapper = `"$%s/%s-bin" "$@"; code=$?
echo "exitcode=$code" >>"$GITHUB_OUTPUT"
[ $code = 0 ] || [ $code = 2 ]`

func TestTheDropInGoesBeneathASetupActionsWrapper(t *testing.T) {
	tools, binary := t.TempDir(), testlab.Binary(t)
	name := filepath.Base(binary)
	variable := strings.ToUpper(name) + "_CLI_PATH"
	for link, target := range map[string]string{name: testlab.Script(t, fmt.Sprintf(wrapper, variable, name)), name + "-bin": binary} {
		if err := os.Symlink(target, filepath.Join(tools, link)); err != nil {
			t.Fatal(err)
		}
	}
	j := bareJob(t, tools)
	j.Env = append(j.Env, variable+"="+tools)
	j.useAction(release(t), 0, "now goes through tfsafe")
	j.sh(fmt.Sprintf("cd envs/prod; %[1]s init; %[1]s plan -detailed-exitcode -out p; %[1]s apply p", name), "Apply complete!")
	if got := j.Read("outputs"); got != "exitcode=0\nexitcode=2\nexitcode=0\n" {
		t.Errorf("the wrapper should see the job's three commands and no other, but saw:\n%s", got)
	}
	j.sh("cd envs/prod; tfsafe audit", "apply by")
	j.sh("cd envs/prod; tfsafe run --auto-approve --destroy", "Applied in")
}

func TestTheActionInstallsNothingFromBadInputs(t *testing.T) {
	j := bareJob(t)
	good := release(t)
	j.Write("other.tar.gz", "something else")
	for says, with := range map[string]map[string]string{
		"not the one in sha256":    {"archive": "other.tar.gz", "sha256": good["sha256"]},
		"which is not the one":     {"archive": good["archive"], "sha256": "*"},
		"give both":                {"archive": good["archive"]},
		"neither a URL nor a file": {"archive": "$(touch ran)", "sha256": "`touch ran`"},
		"true or false":            {"archive": good["archive"], "sha256": good["sha256"], "drop-in": "yes"},
	} {
		j.useAction(with, 1, says)
	}
	if j.Read("path") != "" || j.Has("ran") {
		t.Errorf("PATH got %q, or an input was run", j.Read("path"))
	}
	j.Env = append(j.Env, "PATH="+onlyBash(t))
	j.useAction(good, 1, "install it before this step")
}

// onlyBash returns a PATH on which there is no Terraform, whatever this machine has.
func onlyBash(t *testing.T) string {
	dir := t.TempDir()
	if err := os.Symlink("/bin/bash", filepath.Join(dir, "bash")); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestTheExampleUsesTheAction(t *testing.T) {
	steps := readAction(t, ".github/actions/setup/action.yml").Runs.Steps
	position := func(name string) int {
		return slices.IndexFunc(steps, func(s step) bool { return strings.Contains(s.Uses, name) })
	}
	if terraform := position("setup-terraform@"); terraform < 0 || position("/tfsafe@") < terraform {
		t.Errorf("want setup-terraform, and then tfsafe's action: %+v", steps)
	}
}

//go:build unix

package tfcli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// standIn notes each command's name, and the last command's arguments.
const standIn = `echo "$1" >>commands
printf '%s\n' "$@" >arguments
case $1 in
version) echo '{"terraform_version": "1.15.5", "terraform_outdated": false}' ;;
*) echo '{"type": "version", "terraform": "1.15.5", "@message": "Terraform 1.15.5"}' ;;
esac`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newCLI(t *testing.T, config Config) *CLI {
	t.Helper()
	c, err := New(config)
	must(t, err)
	return c
}

func linesOf(t *testing.T, c *CLI, name string) []string {
	t.Helper()
	data, err := os.ReadFile(c.path(name))
	must(t, err)
	return strings.Split(strings.TrimSpace(string(data)), "\n")
}

// watch collects what a command prints.
func watch(t *testing.T, heard *[]string) Watcher {
	return Watcher{Warn: t.Errorf, Message: func(m *tfmsg.Message) { *heard = append(*heard, m.Text) }}
}

func TestAPlanGetsItsFlagsWithOrWithoutTheLauncher(t *testing.T) {
	const address = `terraform_data.a["it's $(echo code) *"]`
	binary := testlab.Script(t, standIn)
	damage := func(do func(path string) error) func(*testing.T, *CLI) {
		return func(t *testing.T, c *CLI) {
			path, err := c.launcher()
			must(t, err)
			must(t, do(path))
		}
	}
	for name, c := range map[string]struct {
		prepare  func(*testing.T, *CLI)
		commands string
	}{
		"as usual":                    {func(*testing.T, *CLI) {}, "plan"},
		"a launcher without its mode": {damage(func(path string) error { return os.Chmod(path, 0o644) }), "plan"},
		"a launcher cut short":        {damage(func(path string) error { return os.Truncate(path, 10) }), "plan"},
		"an unwritable data directory": {func(t *testing.T, c *CLI) {
			must(t, os.Mkdir(c.dataDir(), 0o755))
			must(t, os.WriteFile(filepath.Join(c.dataDir(), ownFolder), nil, 0o644)) // modes do not bind root
		}, "version plan"},
		"a launcher that cannot start": {func(t *testing.T, _ *CLI) {
			dir := t.TempDir()
			must(t, os.WriteFile(filepath.Join(dir, "bash"), []byte("no program"), 0o755))
			t.Setenv("PATH", dir)
		}, "version plan"},
		"a name that only bash keeps, and no bash": {func(t *testing.T, c *CLI) {
			c.env["TF_VAR_my-name"] = "x"
			t.Setenv("PATH", t.TempDir())
		}, "version plan"},
		"a log": {func(_ *testing.T, c *CLI) {
			c.env["TF_LOG"] = "debug"
			c.env["TF_LOG_PATH"] = "log"
		}, "version plan"},
	} {
		t.Run(name, func(t *testing.T) {
			cli := newCLI(t, Config{Dir: t.TempDir(), Binary: binary, CleanEnv: true})
			c.prepare(t, cli)
			var heard []string
			exit, err := cli.Plan(t.Context(), PlanArgs{Out: "p", Replace: []string{address}, RefreshOnly: true}, watch(t, &heard))
			must(t, err)
			must(t, exit.Err())
			if got := strings.Join(linesOf(t, cli, "commands"), " "); got != c.commands {
				t.Errorf("it started: %s; want: %s", got, c.commands)
			}
			arguments := linesOf(t, cli, "arguments")
			for _, flag := range []string{"-json", "-refresh-only", "-replace=" + address, "-lock=true", "-out=p"} {
				if !slices.Contains(arguments, flag) {
					t.Errorf("%s is not among %q", flag, arguments)
				}
			}
			if !slices.Equal(heard, []string{"Terraform 1.15.5"}) {
				t.Errorf("it printed %q", heard)
			}
		})
	}
}

func TestTheLauncherIsSilentAboutAMissingLocale(t *testing.T) {
	// With this binary, no other shell has the chance to complain.
	c := newCLI(t, Config{Dir: t.TempDir(), Binary: "true", Env: map[string]string{"LC_ALL": "xx_XX.UTF-8"}})
	var heard []string
	_, err := c.Rehearse(t.Context(), watch(t, &heard))
	if err != nil || len(heard) > 0 {
		t.Errorf("it printed %q: %v", heard, err)
	}
}

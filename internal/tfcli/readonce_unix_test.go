//go:build unix

package tfcli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

// readsItsFiles is a stand-in that appends each variable and backend file to "read".
const readsItsFiles = `for word in "$@" $TF_CLI_ARGS_plan $TF_CLI_ARGS_init; do
  case $1$word in plan-var-file=*|init-backend-config=*) cat "${word#*=}" >>read ;; esac
done
` + standIn

func TestContentsCarryPipesToAnotherProcess(t *testing.T) {
	dir := t.TempDir()
	pipes := []string{"backend", "given", "inherited"}
	for _, name := range pipes {
		must(t, syscall.Mkfifo(filepath.Join(dir, name), 0o600))
		go func() { _ = os.WriteFile(filepath.Join(dir, name), []byte(name+" \xff\n"), 0o600) }() // the reader notices
	}
	config := Config{
		Dir: dir, Binary: testlab.Script(t, readsItsFiles), Variables: Variables{Files: []string{"given"}},
		Env: map[string]string{"TF_CLI_ARGS_plan": "-var-file=inherited"},
	}
	settings := BackendSettings{Files: []string{"backend"}}
	contents, err := newCLI(t, config).Contents(settings)
	must(t, err)
	for _, name := range pipes {
		must(t, os.Remove(filepath.Join(dir, name)))
	}
	order, err := json.Marshal(contents)
	must(t, err)
	must(t, json.Unmarshal(order, &config.Contents))

	other := newCLI(t, config)
	var heard []string
	_, err = other.Init(t.Context(), InitArgs{Backend: settings}, watch(t, &heard))
	must(t, err)
	_, err = other.Plan(t.Context(), PlanArgs{Out: "p"}, watch(t, &heard))
	must(t, err)
	if got, want := linesOf(t, other, "read"), []string{"backend \xff", "given \xff", "inherited \xff"}; !slices.Equal(got, want) {
		t.Errorf("the commands read %q, want %q", got, want)
	}
}

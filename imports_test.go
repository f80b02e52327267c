package tfsafe_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/tfsafe/tfsafe/"

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	out, err := exec.Command("go", append([]string{"list"}, args...)...).Output()
	if err != nil {
		t.Fatalf("go list %s: %v", args, err)
	}
	return slices.Compact(slices.Sorted(strings.FieldsSeq(string(out))))
}

// A package may import only those in later layers.
var layers = [][]string{
	{"recovery", "doctor", "safeapply/safeapplytest"},
	{"safeapply"},
	{"changelock"},
	{"locktimeout", "liveness"},
	{"statelock", "store"},
}

func TestImportsPointOneWay(t *testing.T) {
	for i, layer := range layers {
		for _, pkg := range layer {
			dependencies := goList(t, "-deps", "./"+pkg)
			for _, other := range slices.Concat(layers[:i+1]...) {
				if other != pkg && slices.Contains(dependencies, module+other) {
					t.Errorf("%s imports %s", pkg, other)
				}
			}
			if slices.Contains(dependencies, module+"auto") {
				t.Errorf("%s imports auto", pkg)
			}
		}
	}
}

// Each of these may import only those after it, as docs/architecture.md shows.
var insides = []string{
	"safeapply", "internal/bridge", "internal/attempt", "internal/session", "internal/manifest", "internal/wait", "internal/holder",
	"internal/deployed", "internal/outcome", "internal/home", "internal/ledger", "internal/tfcli",
}

func TestTheCoresInsidesImportOneWay(t *testing.T) {
	for i, pkg := range insides {
		dependencies := goList(t, "-deps", "./"+pkg)
		for _, above := range insides[:i] {
			if slices.Contains(dependencies, module+above) {
				t.Errorf("%s imports %s", pkg, above)
			}
		}
	}
}

func TestCorePackagesLinkNoSDK(t *testing.T) {
	banned := []string{
		"github.com/aws/", "github.com/Azure/", "cloud.google.com/", "golang.org/x/oauth2", "github.com/jackc/",
		"github.com/google/go-github", "github.com/spf13/", module + "internal/testlab",
	}
	for _, pkg := range slices.Concat(layers...) {
		for _, dependency := range goList(t, "-deps", "./"+pkg) {
			if slices.ContainsFunc(banned, func(prefix string) bool { return strings.HasPrefix(dependency, prefix) }) {
				t.Errorf("%s links %s", pkg, dependency)
			}
		}
	}
}

// The only modules that the core's tests may add to those that the core links.
var testModules = []string{"github.com/google/go-cmp", "go.uber.org/goleak", "pgregory.net/rapid"}

// An importer's `go mod tidy` follows the tests of every package that it links,
// and puts their modules in its go.sum.
func TestCoreTestsAddNothingHeavyToAnImportersGoSum(t *testing.T) {
	var core []string
	for _, pkg := range slices.Concat(layers...) {
		core = append(core, module+pkg)
	}
	const moduleOf = "-f={{with .Module}}{{.Path}}{{end}}"
	allowed := append(goList(t, append([]string{"-deps", moduleOf}, core...)...), testModules...)

	linked := slices.DeleteFunc(goList(t, append([]string{"-deps"}, core...)...), func(pkg string) bool { return !strings.HasPrefix(pkg, module) })
	addedBy := func(pkgs ...string) []string {
		modules := goList(t, append([]string{"-deps", "-test", moduleOf}, pkgs...)...)
		return slices.DeleteFunc(modules, func(m string) bool { return slices.Contains(allowed, m) })
	}
	if len(addedBy(linked...)) == 0 {
		return
	}
	for _, pkg := range linked {
		if added := addedBy(pkg); len(added) > 0 {
			t.Errorf("the tests of %s bring in %s; move those that need them to internal/testlab/field", pkg, added)
		}
	}
}

// The modules would move our users' own versions, and the directives break `go install`.
func TestGoModStaysLight(t *testing.T) {
	goMod, err := os.ReadFile("go.mod")
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{"k8s.io/", "cloud.google.com/go/storage", "go-tfe", "gitlab", "\nreplace", "\nexclude"} {
		if strings.Contains(string(goMod), text) {
			t.Errorf("go.mod has %q", text)
		}
	}
}

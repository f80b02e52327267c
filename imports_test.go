package tfsafe_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/tfsafe/tfsafe/"

func dependenciesOf(t *testing.T, pkg string) []string {
	t.Helper()
	out, err := exec.Command("go", "list", "-deps", "./"+pkg).Output()
	if err != nil {
		t.Fatalf("go list %s: %v", pkg, err)
	}
	return strings.Fields(string(out))
}

// A package may import only those in later layers.
var layers = [][]string{
	{"recovery", "doctor"},
	{"safeapply"},
	{"changelock"},
	{"locktimeout", "liveness"},
	{"statelock", "store"},
}

func TestImportsPointOneWay(t *testing.T) {
	for i, layer := range layers {
		for _, pkg := range layer {
			dependencies := dependenciesOf(t, pkg)
			for _, other := range slices.Concat(layers[:i+1]...) {
				if other != pkg && slices.Contains(dependencies, module+other) {
					t.Errorf("%s imports %s", pkg, other)
				}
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
		for _, dependency := range dependenciesOf(t, pkg) {
			if slices.ContainsFunc(banned, func(prefix string) bool { return strings.HasPrefix(dependency, prefix) }) {
				t.Errorf("%s links %s", pkg, dependency)
			}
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

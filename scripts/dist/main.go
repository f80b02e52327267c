// Command dist is `make dist`. It replaces dist/ with an archive of tfsafe for each system, and their checksums.
package main

import (
	"crypto/sha256"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

var platforms = []platform{
	{"darwin", "amd64"}, {"darwin", "arm64"}, {"linux", "amd64"}, {"linux", "arm64"}, {"windows", "amd64"}, {"windows", "arm64"},
}

func main() {
	log.SetFlags(0)
	version, err := chooseVersion()
	if err != nil {
		log.Fatal(err)
	}
	// The programs then need no C library, and name no folder of the machine that built them.
	r := release{source: ".", version: version, env: []string{"CGO_ENABLED=0", "GOFLAGS=-trimpath"}}
	if err := r.write("dist", platforms); err != nil {
		log.Fatal(err)
	}
}

// The version goes into file names and the linker's flags.
var validVersion = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z._+-]*$`)

func chooseVersion() (string, error) {
	version := os.Getenv("VERSION")
	if version == "" {
		described, err := exec.Command("git", "describe", "--tags", "--always", "--dirty").Output()
		if err != nil {
			return "", fmt.Errorf("git cannot name this release, so set VERSION: %w", err)
		}
		version = strings.TrimSpace(string(described))
	}
	if !validVersion.MatchString(version) {
		return "", fmt.Errorf("%q cannot be part of a file name; set VERSION to something like v1.2.3", version)
	}
	return version, nil
}

type platform struct{ os, arch string }

// A release is one version of the checkout in source.
type release struct {
	source, version string
	// env is added to the compiler's.
	env []string
}

// write replaces dir. The checksums come last, so a folder that has them is complete.
func (r release) write(dir string, platforms []platform) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	var checksums []byte
	for _, p := range platforms {
		log.Printf("Building tfsafe %s for %s/%s", r.version, p.os, p.arch)
		program, err := r.compile(p)
		if err != nil {
			return err
		}
		name, archive, err := r.pack(p, program)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, name), archive, 0o644); err != nil {
			return err
		}
		checksums = fmt.Appendf(checksums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return os.WriteFile(filepath.Join(dir, "SHA256SUMS"), checksums, 0o644)
}

func (r release) compile(p platform) ([]byte, error) {
	dir, err := os.MkdirTemp("", "tfsafe-dist-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	program := filepath.Join(dir, "tfsafe")
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w -X main.release="+r.version, "-o", program, "./cmd/tfsafe")
	cmd.Dir = r.source
	cmd.Env = append(append(cmd.Environ(), r.env...), "GOOS="+p.os, "GOARCH="+p.arch)
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building for %s/%s: %w\n%s", p.os, p.arch, err, output)
	}
	return os.ReadFile(program)
}

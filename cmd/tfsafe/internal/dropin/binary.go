package dropin

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/safeapply"
)

const (
	binaryVar = "TFSAFE_BINARY"
	trailVar  = "TFSAFE_PASSED_TO"
)

// A trail lists the programs that one command has been passed to. If the command comes
// back to us, they all lead to tfsafe, so none is the real binary.
type trail struct {
	// A provisioner's commands inherit the trail. Command tells ours from those.
	Command  string   `json:"command"`
	Programs []string `json:"programs"`
}

// A program is the next to be given the command.
type program struct {
	path  string
	trail trail
}

// findBinary returns TFSAFE_BINARY, or else the first of names on PATH that is
// not this program and has not led back to it.
func findBinary(names []string, line *commandLine) (program, error) {
	var t trail
	dir, _ := filepath.Abs(line.dir) // without it, the command fails anyway
	if command := line.command + " in " + dir; json.Unmarshal([]byte(os.Getenv(trailVar)), &t) != nil || t.Command != command {
		t = trail{Command: command}
	}
	named := strings.TrimSpace(os.Getenv(binaryVar))
	if named != "" {
		names = []string{named}
	}
	self, _ := os.Executable() // the trail stops a loop all the same
	for _, candidate := range candidates(names) {
		path, err := exec.LookPath(candidate)
		if err == nil {
			path, err = filepath.Abs(path)
		}
		if err == nil && !sameFile(path, self) && !slices.Contains(t.Programs, path) {
			t.Programs = append(t.Programs, path)
			return program{path: path, trail: t}, nil
		}
	}
	if named != "" {
		return program{}, fmt.Errorf("%w: %s is %s, which cannot be run or leads back to tfsafe; name the real binary", safeapply.ErrBinary, binaryVar, named)
	}
	return program{}, fmt.Errorf("%w: PATH has no %s other than tfsafe itself; add the real one, or name it in %s", safeapply.ErrBinary,
		strings.Join(names, " or "), binaryVar)
}

func candidates(names []string) (paths []string) {
	for _, name := range names {
		if filepath.Base(name) != name {
			paths = append(paths, name)
			continue
		}
		for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
			if filepath.IsAbs(dir) { // a checkout must not get to supply the binary
				paths = append(paths, filepath.Join(dir, name))
			}
		}
	}
	return paths
}

// passThrough hands the command to the program, with our streams and signals.
func passThrough(p program, args []string) int {
	text, err := json.Marshal(p.trail)
	if err == nil {
		err = os.Setenv(trailVar, string(text))
	}
	if err != nil {
		return complain(err)
	}
	return become(p.path, args)
}

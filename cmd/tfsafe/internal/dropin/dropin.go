// Package dropin accepts Terraform's own command line. Commands that can change a state go
// through tfsafe. For all others, the process is replaced by the real binary.
package dropin

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tfsafe/tfsafe/cmd/tfsafe/internal/advice"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/safeapply"
)

// Terraform's exit codes. Our own refusals are failures too.
const (
	exitDone    = 0
	exitFailure = 1
	exitChanges = 2
)

// An Invocation is a command line that is meant for Terraform.
type Invocation struct {
	// names are what the real binary may be called on PATH.
	names []string
	args  []string
}

// Recognise returns nil unless the program was started as terraform or tofu, or with tf first.
func Recognise(argv []string) *Invocation {
	name := strings.TrimSuffix(filepath.Base(argv[0]), ".exe")
	// Atlantis looks for a pinned release under a name such as terraform1.9.8. The wrappers
	// of GitHub's setup actions run terraform-bin or tofu-bin.
	switch product := strings.TrimRight(strings.TrimSuffix(name, "-bin"), "0123456789."); {
	case product == "terraform" || product == "tofu":
		return &Invocation{names: []string{name}, args: argv[1:]}
	case len(argv) > 1 && argv[1] == "tf":
		return &Invocation{names: []string{"terraform", "tofu"}, args: argv[2:]}
	}
	return nil
}

// Run returns the exit code, unless the process is replaced by Terraform. Terraform would
// inherit the handling of signals, so do not handle or ignore any before the call.
func (in *Invocation) Run() int {
	line := parseLine(in.args, os.Getenv)
	binary, err := findBinary(in.names, line)
	if err != nil {
		return complain(err)
	}
	guard := line.guard()
	if guard == nil || isGuardedAlready(line) {
		return passThrough(binary, in.args)
	}
	ctx, stop := safeapply.SignalContext(context.Background())
	defer stop()
	s := &command{line: line, binary: binary.path, stdin: os.Stdin, view: newView(os.Stdout, os.Stderr, line)}
	defer s.close(ctx)
	if err := guard(s, ctx); err != nil {
		s.report(err)
		return exitFailure
	}
	return s.exitCode
}

// isGuardedAlready is true if another tfsafe ran us as its Terraform. That tfsafe is at
// the front of the queue and waits for us, so queueing behind it would deadlock.
func isGuardedAlready(line *commandLine) bool {
	theirs := os.Getenv(tfcli.DirVar)
	return theirs != "" && sameFile(theirs, line.dir)
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func complain(err error) int {
	fmt.Fprintln(os.Stderr, "tfsafe: "+advice.Message(err))
	return exitFailure
}

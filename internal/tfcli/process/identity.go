package process

import (
	"bytes"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/proc"
)

// identify looks for the leader and for Terraform, until both are found or
// Terraform is known to have started out of our sight.
func (c *child) identify(ready bool) {
	if c.settled.Load() {
		return
	}
	if c.leader.PID == 0 && (ready || c.Token != "" || !c.Direct) {
		c.leader, _ = c.system.findLeader()
	}
	if c.Token == "" || c.terraform.PID != 0 {
		return
	}
	if c.Direct {
		c.terraform = proc.Member{ID: c.leader, Group: c.leader.PID}
	} else if found := c.system.findTerraform(); len(found) > 0 {
		// Until it has run its program, a child that Terraform forks looks like Terraform.
		c.terraform = found[0]
		for _, m := range found {
			if c.terraform.StartedAfter(m.ID) {
				c.terraform = m
			}
		}
	}
	if c.terraform.PID != 0 && c.Identified != nil {
		c.Identified(c.terraform)
	}
}

// isOurTerraform goes by the arguments, since a wrapper may clear the
// environment, and by the program, since a wrapper has the same arguments.
func (h *host) isOurTerraform(m proc.Member) bool {
	args := m.Args()
	hasToken := slices.ContainsFunc(args, func(arg string) bool { return strings.HasSuffix(arg, h.spec.Token) })
	return len(args) > 1 && hasToken && slices.Contains(args, h.spec.Command) && IsTerraform(m.Executable())
}

// Go writes the path of a program's main package into it, after these bytes.
// They are joined at run time, or this very program would have them too.
var signatures = func() (all [][]byte) {
	for _, path := range []string{"github.com/hashicorp/terraform", "github.com/opentofu/opentofu/cmd/tofu"} {
		all = append(all, slices.Concat([]byte("\x41\xe1\xc1\x07\xe6\xd6\x18\xe6path\t"), []byte(path), []byte("\n")))
	}
	return all
}()

// IsTerraform reports whether the file is a build of Terraform or OpenTofu, and
// not something that stands in for one. A name proves nothing, and package
// debug/buildinfo cannot open the builds that some packagers patch.
func IsTerraform(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	end, _ := f.Seek(0, io.SeekEnd)
	const step = 256 << 10
	const overlap = 128
	chunk := make([]byte, step+overlap)
	for ; end > 0; end -= step { // the signature is near the end
		n, _ := f.ReadAt(chunk, max(end-step, 0))
		if slices.ContainsFunc(signatures, func(signature []byte) bool { return bytes.Contains(chunk[:n], signature) }) {
			return true
		}
	}
	return false
}

package process

import (
	"syscall"

	"github.com/tfsafe/tfsafe/internal/proc"
)

// A system is what one [Run] needs of the operating system. Any process may end
// at any moment, so signals report no failure.
type system interface {
	// findLeader returns the process that terraform-exec started.
	findLeader() (proc.ID, bool)
	// findTerraform returns the processes that look like this command's Terraform.
	findTerraform() []proc.Member
	exists(proc.ID) bool

	interrupt(proc.ID)
	// interruptBehind interrupts the leader, or the program that it passed its arguments to.
	interruptBehind(leader proc.ID)
	// kill ends Terraform, its children and the leader's group. It reports whether it reached that group.
	kill(leader proc.ID, terraform proc.Member) bool

	// releasePipes writes [lastLine] to each output pipe that only bystanders still hold.
	releasePipes(leader proc.ID)
	shareTerminal(leader proc.ID, terraform proc.Member, stopping bool)
	takeTerminalBack()
}

// A host is the real system, as the command in spec sees it.
type host struct {
	spec Spec
	terminal
}

func (h *host) findLeader() (proc.ID, bool) { return proc.Child(h.spec.Marker) }

func (h *host) findTerraform() []proc.Member { return proc.Find(h.isOurTerraform) }

func (*host) exists(id proc.ID) bool { return id.Exists() }

func (*host) interrupt(id proc.ID) { _ = id.Signal(syscall.SIGINT) }

func (*host) interruptBehind(leader proc.ID) { _ = leader.Interrupt() }

func (*host) kill(leader proc.ID, terraform proc.Member) bool {
	plugins, others, _ := terraform.Survivors(terraform.Group) // a wrapper may have given it a group of its own
	for _, m := range append(append(plugins, others...), terraform) {
		_ = m.Signal(syscall.SIGKILL)
	}
	return leader.KillGroup() == nil
}

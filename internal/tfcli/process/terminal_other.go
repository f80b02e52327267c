//go:build !linux

package process

import "github.com/tfsafe/tfsafe/internal/proc"

// Elsewhere the command stays in our process group, and shares the terminal as it is.
type terminal struct{}

func (*terminal) shareTerminal(proc.ID, proc.Member, bool) {}

func (*terminal) takeTerminalBack() {}

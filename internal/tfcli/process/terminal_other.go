//go:build !linux

package process

// Elsewhere the command stays in our process group, and shares the terminal as it is.
type terminal struct{}

func (*child) shareTerminal() {}

func (*terminal) takeBack() {}

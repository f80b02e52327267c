// Package layout makes a runner's output look like Terraform's own.
package layout

import (
	"os"

	"golang.org/x/term"

	"github.com/tfsafe/tfsafe/internal/bridge"
	"github.com/tfsafe/tfsafe/internal/render"
	"github.com/tfsafe/tfsafe/safeapply"
)

// Use has runner print plans and applies as Terraform does. terminal may be nil, and only one gets colour.
func Use(runner *safeapply.Runner, terminal *os.File) {
	layout := &render.Options{Command: render.Apply}
	if terminal != nil {
		layout.Color = os.Getenv("NO_COLOR") == ""
		layout.StdoutWidth, _, _ = term.GetSize(int(terminal.Fd())) // zero is the usual width
		layout.StderrWidth = layout.StdoutWidth
	}
	bridge.To(runner).Layout = layout
}

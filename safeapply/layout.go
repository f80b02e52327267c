package safeapply

import (
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/bridge"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/render"
	"github.com/tfsafe/tfsafe/internal/spool"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// A layout prints Terraform's messages as Terraform would, and not a line for each. Events stay as they are.
type layout struct {
	*render.Printer
	style tfcli.DiffStyle
	// showsDiff is true if the diff takes the place of a plan's list of changes.
	showsDiff bool
}

func (r *Runner) newLayout(text *spool.Feed) *layout {
	options := bridge.To(r).Layout
	if options == nil {
		return nil
	}
	out := feedWriter{text, options.Color}
	return &layout{Printer: render.New(out, out, *options), style: tfcli.DiffStyle{Color: options.Color}, showsDiff: r.opts.ShowDiff}
}

type feedWriter struct {
	feed  *spool.Feed
	color bool
}

// Write moves the colour codes that follow the last newline before it, since a feed takes only whole lines.
func (w feedWriter) Write(text []byte) (int, error) {
	whole := string(text)
	if !w.color {
		whole = plain.Text(whole) // a provisioner may have its own
	}
	if last := strings.LastIndexByte(whole, '\n'); last >= 0 {
		whole = whole[:last] + whole[last+1:]
	}
	for line := range strings.Lines(whole + "\n") {
		w.feed.Send([]byte(line))
	}
	return len(text), nil
}

// withLayout calls use if there is a layout.
func (p *reporter) withLayout(use func(*layout)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.layout != nil {
		use(p.layout)
	}
}

// layOut reports whether m needs no line of its own.
func (p *reporter) layOut(m *tfmsg.Message) (done bool) {
	p.withLayout(func(l *layout) {
		line := m.Line()
		// In full, a lock's error advises -lock=false.
		if line == nil || m.Stderr || m.Diagnostic != nil && m.Diagnostic.Lock != nil {
			return
		}
		l.Line(render.Command(m.Command), line)
		listing := []tfmsg.MessageType{tfmsg.TypeDrift, tfmsg.TypePlannedChange, tfmsg.TypePlannedAction, tfmsg.TypeChangeSummary, tfmsg.TypeOutputs}
		done = l.showsDiff || m.Command != "plan" || !slices.Contains(listing, m.Type)
	})
	return done
}

func (p *reporter) sendUnprinted(e Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.publish(e)
}

// conclude prints what the layout has held back. result may be nil.
func (p *reporter) conclude(result *Result) {
	p.withLayout(func(l *layout) {
		if result != nil && slices.Contains([]Outcome{Applied, NoChanges, AppliedUnlockFailed}, result.Outcome) {
			l.Applied()
		} else {
			l.Flush()
		}
	})
}

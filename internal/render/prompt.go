package render

import (
	"fmt"
	"strings"
)

// AskApproval prints the plan's warnings and the question whether to apply it. Call Answered after reading the reply.
func (p *Printer) AskApproval() {
	p.diagnostics()
	const final = "\nThere is no undo. Only 'yes' will be accepted to confirm."
	name := p.engine.name()
	where := ""
	if w := p.options.Workspace; w != "" && w != "default" {
		where = fmt.Sprintf(" in workspace %q", w)
	}
	switch {
	case p.destroys():
		p.Ask("\nDo you really want to destroy all resources"+where+"?", name+" will destroy all your managed infrastructure, as shown above."+final)
	case p.options.RefreshOnly:
		p.Ask("\nWould you like to update the "+name+" state"+strings.Replace(where, " in workspace", " for", 1)+" to reflect these detected changes?",
			name+" will write these changes to the state without modifying any real infrastructure."+final)
	default:
		p.Ask("\nDo you want to perform these actions"+where+"?", name+" will perform the actions described above.\nOnly 'yes' will be accepted to approve.")
	}
}

// AskVariable prints the prompt for a variable that has no value. Call Answered after reading the reply.
func (p *Printer) AskVariable(name, description string) { p.Ask("var."+name, description) }

// Ask prints any prompt. Call Answered after reading the reply.
func (p *Printer) Ask(question, description string) {
	p.printf(reset+bold+"%s"+reset+"\n", question)
	for line := range strings.Lines(description) {
		p.text("  " + strings.TrimSuffix(line, "\n") + "\n")
	}
	if description != "" {
		p.text("\n")
	}
	p.printf("  " + bold + "Enter a value:" + reset + " " + reset)
}

// Answered ends a prompt.
func (p *Printer) Answered() { p.text("\n") }

// Cancelled ends a command whose plan was not approved.
func (p *Printer) Cancelled() {
	if p.destroys() {
		p.text("Destroy cancelled.\n")
	} else {
		p.text("Apply cancelled.\n")
	}
	p.Flush()
}

func (p *Printer) destroys() bool { return p.options.Command == Destroy || p.options.DestroyMode }

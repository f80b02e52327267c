package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

type changes struct {
	Add, Change, Import, Remove, Forget int
	Actions                             int `json:"action_invocation"`
}

// Planned ends a plan that succeeded, with its warnings and, if there is anything to apply, the next step.
func (p *Printer) Planned(hasChanges bool) {
	p.diagnostics()
	if hasChanges && !p.options.Automation {
		p.nextStep()
	}
	p.Flush()
}

func (p *Printer) nextStep() {
	width := columns(p.options.StdoutWidth)
	name, program := p.engine.name(), p.engine.program()
	p.printf(grey+"\n%s"+reset+"\n", strings.Repeat("─", max(width, 0)))
	if file := p.options.GenerateConfigOut; file != "" && p.generated {
		p.text(wrap(fmt.Sprintf("\n%s has generated configuration and written it to %s. "+
			"Please review the configuration and edit it as necessary before adding it to version control.", name, file), width))
	}
	if out := p.options.Out; out != "" {
		p.text(wrap(fmt.Sprintf("\nSaved the plan to: %s\n\n"+
			"To perform exactly these actions, run the following command to apply:\n    %s apply %q", out, program, out), width))
		return
	}
	p.text(wrap(fmt.Sprintf("\nNote: You didn't use the -out option to save this plan, "+
		`so %s can't guarantee to take exactly these actions if you run "%s apply" now.`, name, program), width))
}

// Applied ends an apply or a destroy with its warnings, summary and outputs.
// "Apply complete!" is an all-clear to whoever reads it, so it waits for this call, and needs the apply's own summary.
func (p *Printer) Applied() {
	if p.changes == nil {
		p.Flush()
		return
	}
	p.finishImports(func(pendingImport) bool { return true })
	p.Flush()
	summary := p.changes.summary(p.options.Command)
	switch {
	case p.changes.Actions > 0:
		p.printf(reset+bold+green+"\n%s"+reset+reset+bold+green+" Actions: %d invoked."+reset+"\n", summary, p.changes.Actions)
	case p.engine.terraformSince("1.14"):
		p.printf(reset+bold+green+"\n%s"+reset+"\n", summary)
	default:
		p.printf(reset+bold+green+"\n%s\n"+reset, summary)
	}
	if len(p.outputs) == 0 || p.options.Command == Destroy {
		return
	}
	p.printf(reset + bold + green + "\nOutputs:\n\n" + reset)
	for _, name := range slices.Sorted(maps.Keys(p.outputs)) {
		p.text(name + " = " + formatOutput(p.outputs[name]) + "\n")
	}
}

func (c *changes) summary(command Command) string {
	if command == Destroy {
		return fmt.Sprintf("Destroy complete! Resources: %d destroyed.", c.Remove)
	}
	counts := fmt.Sprintf("%d added, %d changed, %d destroyed", c.Add, c.Change, c.Remove)
	if c.Import > 0 {
		counts = fmt.Sprintf("%d imported, %s", c.Import, counts)
	}
	if c.Forget > 0 {
		counts = fmt.Sprintf("%s, %d forgotten", counts, c.Forget)
	}
	return "Apply complete! Resources: " + counts + "."
}

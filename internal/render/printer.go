// Package render turns the -json output of plan and apply into what Terraform or OpenTofu prints without -json.
//
// It masks nothing, and reads no file or environment. Text from providers and configuration is never read as markup,
// and loses what a terminal or a CI runner would obey, but for colours.
//
// The JSON lacks a few facts, so the output differs there. A deposed object has no key, blank lines from a provisioner
// are lost, the lines about an import come later, and OpenTofu's diff of a failed comparison covers only simple values.
package render

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-version"

	"github.com/tfsafe/tfsafe/internal/plain"
)

// A Command is one of Terraform's.
type Command string

// The commands whose output can be rendered.
const (
	Plan    Command = "plan"
	Apply   Command = "apply"
	Destroy Command = "destroy"
)

// Options describe the command that the user asked for.
type Options struct {
	Command Command
	Color   bool
	// StdoutWidth and StderrWidth are the columns of each terminal, or 0 for a pipe. Warnings wrap to stderr's, like errors.
	StdoutWidth, StderrWidth int
	// Automation is whether TF_IN_AUTOMATION is set.
	Automation bool
	// Workspace and the two planning modes word the approval prompt.
	Workspace                string
	RefreshOnly, DestroyMode bool
	// Out and GenerateConfigOut are the values of -out and -generate-config-out, as typed.
	Out, GenerateConfigOut string

	CompactWarnings bool
	// Concise, SeparateWarnings and ConsolidateErrors are OpenTofu's -concise, -consolidate-warnings=false and -consolidate-errors.
	Concise, SeparateWarnings, ConsolidateErrors bool
}

// A Printer prints a plan, an apply and any retries as the one command that was asked for.
//
// Give it each line as it comes, and the diff when the plan has ended. Finish with Planned, Applied, Cancelled or Flush.
// It is not safe for concurrent use, and leaves failed writes to its writers.
type Printer struct {
	stdout, stderr io.Writer
	options        Options
	engine         engine

	held []*diagnostic
	// working is whether the first run has got past loading the configuration.
	working bool
	// warned has every warning so far, and true for those that an earlier run gave.
	warned map[string]bool

	saidLocking bool
	unlocking   string

	imports   []pendingImport
	generated bool
	resources map[string]resource
	changes   *changes
	outputs   map[string]output
}

// New returns a Printer for one command.
func New(stdout, stderr io.Writer, options Options) *Printer {
	return &Printer{stdout: stdout, stderr: stderr, options: options, warned: map[string]bool{}, resources: map[string]resource{}}
}

type message struct {
	Type       string
	Text       string    `json:"@message"`
	Time       time.Time `json:"@timestamp"`
	Terraform  string
	Tofu       string
	Hook       hook
	Diagnostic *diagnostic
	Changes    *changes
	Outputs    map[string]output
	Change     struct {
		Resource  address
		Importing *struct{ ID string }
		Generated string `json:"generated_config"`
	}
}

// Line takes a line of stdout from a run of `plan -json` or `apply -json`, as from says.
// A new run drops the errors of the one before, which it retries.
func (p *Printer) Line(from Command, line []byte) {
	var m message
	if json.Unmarshal(line, &m) != nil || m.Type == "" {
		p.text(strings.TrimSuffix(string(line), "\n") + "\n")
		return
	}
	switch m.Type {
	case "version":
		p.startRun(&m)
	case "diagnostic":
		p.hold(m.Diagnostic)
	case "log":
		p.text(m.Text + "\n")
	case "state_lock_acquire":
		if !p.saidLocking {
			p.text(m.Text + "\n")
		}
		p.saidLocking = true
	case "state_lock_release":
		p.unlocking = m.Text + "\n"
	case "planned_change", "planned_action_invocation", "resource_drift":
		p.earlyWarnings()
		p.noteImport(from, &m)
		p.generated = p.generated || m.Change.Generated != ""
	case "change_summary":
		if from == Plan {
			p.earlyWarnings()
		} else {
			p.changes = m.Changes
		}
	case "outputs":
		if from != Plan {
			p.outputs = m.Outputs
		}
	default:
		p.earlyWarnings()
		p.progress(from, &m)
	}
}

func (p *Printer) startRun(m *message) {
	p.engine = engine{tofu: m.Tofu != ""}
	p.engine.version, _ = version.NewVersion(m.Terraform) // nil stands for the newest
	// Every run evaluates check blocks afresh.
	p.held = slices.DeleteFunc(p.held, func(d *diagnostic) bool { return d.isError() || d.isCheck() })
	p.ignoreRepeats()
	p.unlocking = ""
	p.changes = nil
	p.outputs = nil
	clear(p.resources)
}

// Diff prints the output of `show` for the saved plan, whole. Terraform also shows an empty plan, and a failed one that it saved.
func (p *Printer) Diff(text string) {
	if p.options.StdoutWidth != 0 {
		p.text(refill(text, columns(p.options.StdoutWidth)))
	} else {
		p.text(text)
	}
}

// Flush prints the warnings and errors that are held. It ends a command that failed.
func (p *Printer) Flush() {
	p.diagnostics()
	p.text(p.unlocking)
	p.unlocking = ""
}

const (
	reset     = "\x1b[0m"
	bold      = "\x1b[1m"
	underline = "\x1b[4m"
	red       = "\x1b[31m"
	green     = "\x1b[32m"
	yellow    = "\x1b[33m"
	grey      = "\x1b[90m"
)

var uncolored = strings.NewReplacer(reset, "", bold, "", underline, "", red, "", green, "", yellow, "", grey, "")

// style is Sprintf, less the format's colours if they are off.
func (p *Printer) style(format string, args ...any) string {
	text := format
	if !p.options.Color {
		text = uncolored.Replace(format)
	}
	return fmt.Sprintf(text, args...)
}

func (p *Printer) printf(format string, args ...any) { p.text(p.style(format, args...)) }

func (p *Printer) text(s string) { write(p.stdout, s) }

func write(to io.Writer, s string) {
	if s != "" {
		_, _ = io.WriteString(to, plain.Colored(s))
	}
}

type engine struct {
	tofu    bool
	version *version.Version
}

func (e engine) name() string {
	if e.tofu {
		return "OpenTofu"
	}
	return "Terraform"
}

func (e engine) program() string {
	if e.tofu {
		return "tofu"
	}
	return "terraform"
}

func (e engine) terraformSince(release string) bool {
	return !e.tofu && (e.version == nil || e.version.Core().GreaterThanOrEqual(version.Must(version.NewVersion(release))))
}

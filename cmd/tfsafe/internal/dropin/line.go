package dropin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mattn/go-shellwords"

	"github.com/tfsafe/tfsafe/internal/tfcli"
)

// A commandLine is Terraform's arguments, read as Terraform reads them.
type commandLine struct {
	// dir is what -chdir names, or ".".
	dir string
	// command is such as "plan" or "state mv".
	command string
	// head is the arguments up to and including the command, and tail the rest, as typed.
	head, tail []string
	// flags start with those from the TF_CLI_ARGS variables, so that typed ones win.
	flags    []flag
	operands []string
	// asksForHelp covers the version too. Terraform then does nothing else.
	asksForHelp bool
	// fault is why a guarded command cannot be run.
	fault error
}

// A flag is one option. Its value may be a secret.
type flag struct {
	name, value string
	hasValue    bool
}

func (f flag) String() string {
	if f.hasValue {
		return "-" + f.name + "=" + f.value
	}
	return "-" + f.name
}

// isOn reads a switch. What is not a boolean counts as on, which errs towards guarding.
func (f flag) isOn() bool {
	on, err := strconv.ParseBool(f.value)
	return on || err != nil
}

var (
	groups    = []string{"state", "workspace", "env"}
	helpFlags = []string{"-h", "-help", "--help", "-v", "-version", "--version"}
	// valueFlags may have their value in the next argument.
	valueFlags = strings.Fields(`var var-file target target-file exclude exclude-file replace invoke out parallelism lock-timeout
		generate-config-out deprecation json-into state state-out backup backup-out config provider
		backend-config from-module plugin-dir lockfile test-directory`)
)

func parseLine(args []string, getenv func(string) string) *commandLine {
	line := &commandLine{dir: "."}
	at := 0
	for ; at < len(args) && (args[at] == "" || args[at][0] == '-'); at++ {
		if dir, ok := strings.CutPrefix(args[at], "-chdir="); ok && dir != "" {
			line.dir = dir
		} else if args[at] != "" {
			line.asksForHelp = line.asksForHelp || slices.Contains(helpFlags, args[at])
			name, _, _ := strings.Cut(args[at], "=")
			line.fault = fmt.Errorf("%.60s comes before the command, where only -chdir=DIR may; move it", name)
		}
	}
	if at < len(args) {
		line.command = args[at]
		at++
	}
	if slices.Contains(groups, line.command) && at < len(args) {
		line.command += " " + args[at]
		at++
	}
	line.head, line.tail = args[:at], args[at:]
	var words []string
	for _, variable := range line.variables() {
		inherited, err := shellwords.Parse(getenv(variable))
		if err != nil {
			line.fault = fmt.Errorf("%s cannot be split into words; check its quotes", variable)
		}
		words = append(words, inherited...)
	}
	line.readWords(append(words, line.tail...))
	return line
}

// variables are those that add flags to the command, in the order in which Terraform puts them.
func (l *commandLine) variables() []string {
	return []string{"TF_CLI_ARGS_" + strings.NewReplacer(" ", "_", "-", "_").Replace(l.command), "TF_CLI_ARGS"}
}

func (l *commandLine) readWords(words []string) {
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		switch {
		case word == "--":
			l.operands = append(l.operands, words...)
			return
		case slices.Contains(helpFlags, word):
			l.asksForHelp = true
		// Flags end at the first operand, but Terraform picks these two out wherever they are.
		case word != "-no-color" && word != "-compact-warnings" && (len(l.operands) > 0 || len(word) < 2 || word[0] != '-'):
			l.operands = append(l.operands, word)
		default:
			var f flag
			f.name, f.value, f.hasValue = strings.Cut(strings.TrimPrefix(word[1:], "-"), "=")
			if !f.hasValue && slices.Contains(valueFlags, f.name) {
				if len(words) == 0 {
					l.fault = fmt.Errorf("-%s needs a value", f.name)
					return
				}
				f.value = words[0]
				f.hasValue = true
				words = words[1:]
			}
			l.flags = append(l.flags, f)
		}
	}
}

// switched returns the value of a switch's last use, or else its default.
func (l *commandLine) switched(name string, on bool) bool {
	for _, f := range l.flags {
		if f.name == name {
			on = f.isOn()
		}
	}
	return on
}

// value returns that of a flag's last use, or "".
func (l *commandLine) value(name string) (value string) {
	for _, f := range l.flags {
		if f.name == name {
			value = f.value
		}
	}
	return value
}

// guard returns what runs the command, or nil if it changes no state.
func (l *commandLine) guard() func(*command, context.Context) error {
	if l.asksForHelp {
		return nil
	}
	switch l.command {
	case "", "state", "workspace", "env":
		if len(l.operands) > 0 {
			return func(*command, context.Context) error {
				return errors.New("TF_CLI_ARGS seems to hold the command itself; type the command, and keep only flags there")
			}
		}
	case "plan":
		return (*command).plan
	case "apply", "destroy":
		return (*command).apply
	case "force-unlock":
		return (*command).unlock
	case "workspace delete", "env delete", "import", "refresh", "taint", "untaint":
		return (*command).edit
	case "workspace new", "env new":
		if l.value("state") != "" {
			return (*command).newWorkspace
		}
	case "init":
		if l.mayMigrate() {
			return (*command).migrate
		}
	default:
		if l.editsState() {
			return (*command).edit
		}
	}
	return nil
}

// The state commands that write have aliases, and new releases add more. So editsState is
// true of all but those known only to read.
func (l *commandLine) editsState() bool {
	name, isState := strings.CutPrefix(l.command, "state ")
	readsOnly := slices.Contains([]string{"list", "ls", "show", "pull", "identities"}, name) || strings.HasPrefix(name, "-")
	return isState && !readsOnly && !l.switched("dry-run", false)
}

// check refuses a line that makes no sense, or has a flag that would defeat a promise.
func (l *commandLine) check() error {
	for _, f := range l.flags {
		// Out of place, -out is refused as unknown. A write locks whatever -lock says.
		if harm := (tfcli.Flag{Name: f.name, Value: f.value}).Harm(); harm != "" && f.name != "out" && f.name != "lock" {
			return fmt.Errorf("%s. Remove it from the command, or from TF_CLI_ARGS", harm)
		}
	}
	return l.fault
}

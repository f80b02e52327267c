package doctor

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/doctor/internal/shell"
)

const lockFlagFix = "remove the flag, and wait for the lock with -lock-timeout"

// checkCommand never quotes the command, whose other words may be secrets.
func (e *exam) checkCommand(file string, command shell.Command) {
	c := parseCall(command)
	for _, word := range slices.Concat(c.arguments, assignedFlags(command)) {
		if match := lockFlag.FindStringSubmatch(word.Text); match != nil && isFalse(match[1]) {
			e.add(Error, LockFlag, place{file, word.Line}, "-lock=false turns state locking off", lockFlagFix)
		}
	}

	const unlockFix = "use `tfsafe unlock`, which removes a lock only if its holder is proven dead or a named person attests to it"
	switch at := (place{file, c.subcommand.Line}); {
	case c.forceUnlocks() && command.Conditional:
		e.cannotTell(ForceUnlock, at, "whether this force-unlock is safe", "its condition must prove the holder dead, which a lock's age does not", unlockFix)
	case c.forceUnlocks():
		e.add(Warning, ForceUnlock, at, "force-unlock runs without proof that the holder is dead: two applies can then overwrite each other's state", unlockFix)
	case c.applies() && c.has("auto-approve") && !c.hasPlanFile():
		e.add(Warning, UnsavedPlan, at, c.subcommand.Text+" -auto-approve has no saved plan, so it does what nobody has reviewed",
			"save a plan with -out and apply that file, or use `tfsafe run`")
	}
}

var (
	lockFlag = regexp.MustCompile(`^--?lock=["']?(\w+)["']?$`)
	// A name, an image or a variable that stands for Terraform.
	terraformName = regexp.MustCompile(`(?i)(^|[/@-])(terraform|tofu|opentofu|terragrunt)(\.exe|:[\w.-]+)?$|^@?\$.*(tf|terraform|tofu)`)
	tfsafeName    = regexp.MustCompile(`(^|/)tfsafe(\.exe)?$`)
	subcommands   = []string{"apply", "destroy", "force-unlock", "import", "init", "plan", "refresh", "state", "taint", "untaint", "workspace"}
	valueFlag     = regexp.MustCompile(`^--?(var|var-file|target|replace|exclude|lock-timeout|parallelism|state|state-out|backup)$`)
	flagsVariable = regexp.MustCompile(`(?i)^\$.*(args|flags|opt|var)`)
	assignment    = regexp.MustCompile(`(?s)^(\$env:)?[\w$]*[:?+]?=(.*)`)
)

// A call is a command that looks like one of Terraform's, under any name.
type call struct {
	// terraform is true if the program is known to be Terraform.
	terraform  bool
	subcommand shell.Word
	arguments  []shell.Word
}

// parseCall returns the zero call for any other command.
func parseCall(command shell.Command) call {
	words := command.Words
	if command.Quotes() || slices.ContainsFunc(words, func(w shell.Word) bool { return tfsafeName.MatchString(w.Text) }) {
		return call{}
	}
	program := slices.IndexFunc(words, func(w shell.Word) bool { return terraformName.MatchString(w.Text) })
	for i := program + 1; i < len(words); i++ {
		if slices.Contains(subcommands, words[i].Text) {
			return call{terraform: program >= 0, subcommand: words[i], arguments: words[i+1:]}
		}
	}
	if program >= 0 { // as in: terraform "$action" -lock=false
		return call{terraform: true, arguments: words[program+1:]}
	}
	return call{}
}

func (c call) forceUnlocks() bool {
	return c.subcommand.Text == "force-unlock" && (c.terraform || c.has("force"))
}

func (c call) applies() bool {
	return (c.subcommand.Text == "apply" || c.subcommand.Text == "destroy") && (c.terraform || c.has("auto-approve"))
}

func (c call) has(flag string) bool {
	return slices.ContainsFunc(c.arguments, func(w shell.Word) bool {
		name, value, _ := strings.Cut(w.Text, "=")
		return (name == "-"+flag || name == "--"+flag) && !isFalse(value)
	})
}

func (c call) hasPlanFile() bool {
	for i, word := range c.arguments {
		isValue := i > 0 && valueFlag.MatchString(c.arguments[i-1].Text)
		if !isValue && !strings.HasPrefix(word.Text, "-") && !flagsVariable.MatchString(word.Text) {
			return true
		}
	}
	return false
}

// assignedFlags returns the flags that a command puts in a variable, as in
// FLAGS="-a -b", FLAGS=(-a -b), FLAGS := -a -b and echo TF_CLI_ARGS=-a >>"$GITHUB_ENV".
func assignedFlags(command shell.Command) (flags []shell.Word) {
	if command.Quotes() && !strings.Contains(strings.ToLower(command.Redirect), "env") {
		return nil
	}
	for i, word := range command.Words {
		match := assignment.FindStringSubmatch(word.Text)
		if match == nil {
			continue
		}
		if match[2] == "" {
			for _, later := range command.Words[i+1:] {
				flags = append(flags, flagsIn(later)...)
			}
			break
		}
		flags = append(flags, flagsIn(shell.Word{Text: match[2], Line: word.Line})...)
	}
	return flags
}

// flagsIn splits a value that holds flags or a call to Terraform. Prose holds neither.
func flagsIn(value shell.Word) (flags []shell.Word) {
	fields := strings.Fields(value.Text)
	if len(fields) == 0 || !strings.ContainsAny(fields[0][:1], "-$") && !terraformName.MatchString(fields[0]) {
		return nil
	}
	for _, field := range fields {
		flags = append(flags, shell.Word{Text: field, Line: value.Line})
	}
	return flags
}

package doctor

import (
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/doctor/internal/shell"
	"github.com/tfsafe/tfsafe/internal/lazy"
)

const (
	lockFlagFix = "remove the flag, and wait for the lock with -lock-timeout"
	unlockFix   = "use `tfsafe unlock`, which removes a lock only if its holder is proven dead or a named person attests to it"
	savePlanFix = "save a plan with -out and apply that file, or use `tfsafe run`"
)

// checkCommand never quotes the command, whose other words may be secrets.
func (e *exam) checkCommand(file string, command shell.Command) {
	c := parseCall(command)
	e.checkLockFlag(file, c)
	for _, assigned := range assignments(command) {
		e.checkLockFlag(file, assigned.call)
		if assigned.approvesApplies() && (!c.applies() || !c.hasPlanFile()) {
			e.add(Warning, UnsavedPlan, place{file, assigned.line},
				"this gives -auto-approve to every apply, so one with no saved plan does what nobody has reviewed", savePlanFix)
		}
	}
	e.sawApply = e.sawApply || c.applies() || appliesWithTfsafe(command) && !command.Quotes()

	switch at := (place{file, c.subcommand.Line}); {
	case c.forceUnlocks():
		e.checkUnlock(at, "force-unlock", command)
	case removesLock(command):
		e.checkUnlock(place{file, command.Words[0].Line}, "removal of a lock from its backend", command)
	case c.applies() && c.approves() && !c.hasPlanFile():
		what := "apply"
		if c.subcommand.Text == "destroy" {
			what = "destroy"
		}
		e.add(Warning, UnsavedPlan, at, what+" -auto-approve has no saved plan, so it does what nobody has reviewed", savePlanFix)
	}
}

func (e *exam) checkLockFlag(file string, c call) {
	for _, word := range c.arguments {
		match := lockFlag().FindStringSubmatch(word.Text)
		switch at := (place{file, word.Line}); {
		case match == nil || !isFalse(match[1]):
		case c.subcommand.Text != "plan":
			e.add(Error, LockFlag, at, "-lock=false turns state locking off", lockFlagFix)
		case c.has("out"):
			e.add(Warning, LockFlag, at, "plan -lock=false writes no state, but it saves a plan that may be made in the middle of an apply", lockFlagFix)
		default:
			e.add(Info, LockFlag, at, "plan -lock=false writes no state, but during an apply it shows that apply's work as still to do", "")
		}
	}
}

func (e *exam) checkUnlock(at place, what string, command shell.Command) {
	if command.Conditional {
		e.cannotTell(ForceUnlock, at, "whether this "+what+" is safe", "its condition must prove the holder dead, which a lock's age does not", unlockFix)
	} else {
		e.add(Warning, ForceUnlock, at, what+" runs without proof that the holder is dead: two applies can then overwrite each other's state", unlockFix)
	}
}

var (
	lockFlag = lazy.MustCompile(`^--?lock=["']?(\w+)["']?$`)
	// A name, an image or a variable that stands for Terraform.
	terraformName = lazy.MustCompile(`(?i)(^|[/@-])(terraform|tofu|opentofu|terragrunt)(\.exe|:[\w.-]+)?$|^@?\$.*(tf|terraform|tofu)`)
	tfsafeName    = lazy.MustCompile(`(^|/)tfsafe(\.exe)?$`)
	subcommands   = []string{"apply", "destroy", "force-unlock", "import", "init", "plan", "refresh", "state", "taint", "untaint", "workspace"}
	valueFlag     = lazy.MustCompile(`^--?(var|var-file|target|replace|exclude|lock-timeout|parallelism|state|state-out|backup|` +
		`(terragrunt-)?(working-dir|log-level|config|source|(queue-)?(in|ex)clude-dir|parallelism|iam-role|tf-?path))$`)
	flagsVariable = lazy.MustCompile(`(?i)^\$.*(args|flags|opt|var)`)
	assignment    = lazy.MustCompile(`(?s)^((?:\$env:)?[\w$]*)[:?+]?=(.*)`)
	computedWord  = lazy.MustCompile(`^[$%]`)
	forPlans      = lazy.MustCompile(`(?i)(^|[^a-z])plan([^a-z]|$)`)
	forApplies    = lazy.MustCompile(`(?i)TF_CLI_ARGS(_apply|_destroy)?$`)
)

// A call is a command that looks like one of Terraform's, under any name.
type call struct {
	// terraform is true if the program is known to be Terraform.
	terraform bool
	// everyUnit is true of Terragrunt's run --all, which adds -auto-approve itself.
	everyUnit  bool
	subcommand shell.Word
	arguments  []shell.Word
}

// parseCall returns the zero call for any other command.
func parseCall(command shell.Command) call {
	words := command.Words
	if command.Quotes() || slices.ContainsFunc(words, func(w shell.Word) bool { return tfsafeName().MatchString(w.Text) }) {
		return call{}
	}
	program := slices.IndexFunc(words, func(w shell.Word) bool { return terraformName().MatchString(w.Text) })
	for i := program + 1; i < len(words); i++ {
		if slices.Contains(subcommands, words[i].Text) {
			everyUnit := program >= 0 && slices.ContainsFunc(words, func(w shell.Word) bool { return w.Text == "run-all" || w.Text == "--all" })
			return call{terraform: program >= 0, everyUnit: everyUnit, subcommand: words[i], arguments: words[i+1:]}
		}
	}
	if program < 0 {
		return call{}
	}
	// As in: terraform "$action" -lock=false
	c := call{terraform: true, arguments: words[program+1:]}
	i := slices.IndexFunc(c.arguments, func(w shell.Word) bool { return !strings.HasPrefix(w.Text, "-") })
	if i >= 0 && computedWord().MatchString(c.arguments[i].Text) {
		c.subcommand = c.arguments[i]
		c.arguments = slices.Delete(slices.Clone(c.arguments), i, i+1)
	}
	return c
}

func (c call) forceUnlocks() bool {
	return c.subcommand.Text == "force-unlock" && (c.terraform || c.has("force"))
}

// applies is also true if the subcommand is a variable, since only an apply takes -auto-approve.
func (c call) applies() bool {
	named := c.subcommand.Text == "apply" || c.subcommand.Text == "destroy"
	return named && c.terraform || (named || computedWord().MatchString(c.subcommand.Text)) && c.has("auto-approve")
}

func (c call) approves() bool {
	return c.has("auto-approve") || c.everyUnit && !c.has("no-auto-approve")
}

func (c call) has(flag string) bool {
	return slices.ContainsFunc(c.arguments, func(w shell.Word) bool {
		name, value, _ := strings.Cut(w.Text, "=")
		return (name == "-"+flag || name == "--"+flag) && !isFalse(value)
	})
}

func (c call) hasPlanFile() bool {
	for i, word := range c.arguments {
		isValue := i > 0 && valueFlag().MatchString(c.arguments[i-1].Text)
		if !isValue && !strings.HasPrefix(word.Text, "-") && !flagsVariable().MatchString(word.Text) {
			return true
		}
	}
	return false
}

// An assigned is a variable that a command fills with flags, treated as a call with those flags.
type assigned struct {
	call
	variable string
	line     int
}

func (a assigned) approvesApplies() bool {
	return forApplies().MatchString(a.variable) && a.has("auto-approve")
}

// assignments reads FLAGS="-a -b", FLAGS=(-a -b), FLAGS := -a -b and echo TF_CLI_ARGS=-a >>"$GITHUB_ENV".
func assignments(command shell.Command) (all []assigned) {
	if command.Quotes() && !strings.Contains(strings.ToLower(command.Redirect), "env") {
		return nil
	}
	for i, word := range command.Words {
		match := assignment().FindStringSubmatch(word.Text)
		if match == nil {
			continue
		}
		a := assigned{variable: match[1], line: word.Line}
		if a.variable == "" && i > 0 {
			a.variable = command.Words[i-1].Text
		}
		values := []shell.Word{{Text: match[2], Line: word.Line}}
		if match[2] == "" {
			values = command.Words[i+1:]
		}
		for _, value := range values {
			a.arguments = append(a.arguments, flagsIn(value)...)
		}
		namedForPlans := forPlans().MatchString(a.variable) && !strings.Contains(strings.ToLower(a.variable), "apply")
		if namedForPlans || slices.ContainsFunc(a.arguments, func(w shell.Word) bool { return w.Text == "plan" }) {
			a.subcommand.Text = "plan"
		}
		all = append(all, a)
		if match[2] == "" {
			break
		}
	}
	return all
}

// flagsIn splits a value that holds flags or a call to Terraform. Prose holds neither.
func flagsIn(value shell.Word) (flags []shell.Word) {
	fields := strings.Fields(value.Text)
	if len(fields) == 0 || !strings.ContainsAny(fields[0][:1], "-$") && !terraformName().MatchString(fields[0]) {
		return nil
	}
	for _, field := range fields {
		flags = append(flags, shell.Word{Text: field, Line: value.Line})
	}
	return flags
}

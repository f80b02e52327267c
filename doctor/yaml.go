package doctor

import (
	"errors"
	"io"
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tfsafe/tfsafe/doctor/internal/shell"
	"github.com/tfsafe/tfsafe/internal/lazy"
)

var (
	// Where CI systems and task runners keep commands. GitLab's templates start with a dot.
	commandKey = lazy.MustCompile(`(?i)^(run|sh|bash|shell|pwsh|powershell|entrypoint|cmds?|commands?|args|\..*|(.*[_.]|inline)?script)$`)
	// Where a list may be the words of one command.
	argvKey = lazy.MustCompile(`^(entrypoint|cmd|command|args)$`)

	// Where variables and an action's inputs keep flags.
	flagsKey       = lazy.MustCompile(`(?i)^TF_|arg|flag|opt|param|^value$`)
	notInName      = lazy.MustCompile(`\W`)
	startsWithFlag = lazy.MustCompile(`^\s*(--?\w|\$\{\{)`)

	aboutTerraform = lazy.MustCompile(`(?i)\b(terraform|(open)?tofu|terragrunt)`)
	// A reusable workflow, an Azure template or a GitLab include that is kept elsewhere.
	foreignPipeline = lazy.MustCompile(`(?im)^[\s-]*(uses:\s*\S+\.ya?ml@|template:\s*\S+(@|gitlab-ci)|component:\s*\S+@|remote:\s*\S+\.ya?ml).*`)
)

// A yamlFile is a workflow, or any other YAML that may hold commands.
type yamlFile struct {
	path  string
	lines []string
}

func (e *exam) checkYAML(file string, applyingScripts map[string]bool) {
	text := e.readWhole(file)
	f := yamlFile{path: file, lines: strings.Split(text, "\n")}
	if aboutTerraform().MatchString(text) && slices.ContainsFunc(foreignPipeline().FindAllString(text, -1), aboutTerraform().MatchString) {
		e.unseen("Some pipelines run Terraform through templates in other repositories, which were not read.")
	}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); err != nil {
			// The error may quote the file. Templates for other tools are often invalid.
			if !errors.Is(err, io.EOF) && aboutTerraform().MatchString(text) {
				e.cannotTell(LockFlag, place{file: file}, whatScripts, "this file is not valid YAML", "correct it, or read it yourself")
			}
			return
		}
		for _, command := range f.commands("", &document) {
			e.checkCommand(file, command)
		}
		for _, job := range f.jobs(document.Content[0]) {
			e.checkJob(f, job, applyingScripts)
		}
	}
}

// commands returns those under node, which is the value of key. It reads an
// alias only where it is defined.
func (f yamlFile) commands(key string, node *yaml.Node) (commands []shell.Command) {
	switch {
	case node.Kind == yaml.MappingNode:
		if command, ok := f.taskCommand(node); ok {
			return append(f.commands("", child(node, "env")), command)
		}
		for pair := range pairs(node) {
			key := pair[0].Value
			if name := child(node, "name").Value; key == "value" && strings.HasPrefix(name, "TF_CLI_ARGS") {
				key = name
			}
			commands = append(commands, f.commands(key, pair[1])...)
		}
	case node.Kind == yaml.ScalarNode:
		return f.scalarCommands(key, node)
	case len(node.Content) > 0 && argvKey().MatchString(key):
		var argv shell.Command
		for _, item := range node.Content {
			argv.Words = append(argv.Words, shell.Word{Text: item.Value, Line: item.Line})
		}
		commands = append(commands, argv)
		fallthrough
	default:
		for _, item := range node.Content {
			commands = append(commands, f.commands(key, item)...)
		}
	}
	return commands
}

func (f yamlFile) scalarCommands(key string, node *yaml.Node) []shell.Command {
	script := node.Value
	switch {
	case flagsKey().MatchString(key) && startsWithFlag().MatchString(script):
		script = notInName().ReplaceAllString(key, "_") + "=(" + script + ")"
	case strings.HasPrefix(script, "TF_CLI_ARGS") && strings.HasPrefix(key, "env"): // in a list of NAME=value
		script = strings.Replace(script, "=", "=(", 1) + ")"
	case !commandKey().MatchString(key):
		return nil
	}
	commands := shell.POSIX.Commands(script, node.Line+1)
	if node.Style&yaml.LiteralStyle == 0 {
		for _, command := range commands {
			for i, word := range command.Words {
				command.Words[i].Line = f.lineOf(word, node)
			}
		}
	}
	return commands
}

var terraformTask = lazy.MustCompile(`(?i)(terraform|tofu)(task|cli)?(v\d+)?@`)

// taskCommand returns what a Terraform task of Azure Pipelines runs.
func (f yamlFile) taskCommand(step *yaml.Node) (command shell.Command, ok bool) {
	inputs := child(step, "inputs")
	subcommand := child(inputs, "command")
	if !terraformTask().MatchString(child(step, "task").Value) || subcommand.Value == "" || subcommand.Value == "CLI" {
		return command, false
	}
	text := strings.Replace(subcommand.Value, "forceunlock", "force-unlock", 1)
	switch text {
	case "custom":
		subcommand = child(inputs, "customCommand")
		text = subcommand.Value
	case "apply", "destroy":
		text += " -auto-approve" // which the tasks add
	}
	command.Words = lastCommand(shell.POSIX.Commands("terraform "+text, subcommand.Line))
	for _, key := range []string{"commandOptions", "commandArgs"} {
		command.Words = append(command.Words, lastCommand(f.scalarCommands("script", child(inputs, key)))...)
	}
	return command, true
}

// lastCommand skips substitutions, which come first, and which to Azure Pipelines are variables.
func lastCommand(commands []shell.Command) []shell.Word {
	if len(commands) == 0 {
		return nil
	}
	return commands[len(commands)-1].Words
}

// lineOf finds a word in a scalar whose line breaks YAML has folded away.
func (f yamlFile) lineOf(word shell.Word, node *yaml.Node) int {
	const longestScalar = 100 // lines
	for i := node.Line - 1; i < min(len(f.lines), node.Line+longestScalar); i++ {
		if strings.Contains(f.lines[i], word.Text) {
			return i + 1
		}
	}
	return node.Line
}

// lookup returns the value of key in a mapping, following aliases, or else an empty node.
func lookup(mapping *yaml.Node, key string) *yaml.Node {
	var values map[string]yaml.Node
	_ = mapping.Decode(&values) // what is no mapping has no keys
	value := values[key]
	if value.Alias != nil {
		return value.Alias
	}
	return &value
}

// child is a cheaper [lookup], for a key that is written in the mapping itself.
func child(mapping *yaml.Node, key string) *yaml.Node {
	for pair := range pairs(mapping) {
		if strings.EqualFold(pair[0].Value, key) {
			return pair[1]
		}
	}
	return &yaml.Node{}
}

// pairs yields the keys and values of a mapping.
func pairs(node *yaml.Node) iter.Seq[[]*yaml.Node] {
	if node.Kind != yaml.MappingNode {
		node = &yaml.Node{}
	}
	return slices.Chunk(node.Content, 2)
}

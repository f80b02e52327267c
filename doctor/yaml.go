package doctor

import (
	"errors"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tfsafe/tfsafe/doctor/internal/shell"
)

var (
	// Where CI systems and task runners keep commands. GitLab's templates start with a dot.
	commandKey = regexp.MustCompile(`(?i)^(run|sh|bash|shell|pwsh|powershell|entrypoint|cmds?|commands?|args|\..*|(.*[_.]|inline)?script)$`)
	// Where a list may be the words of one command.
	argvKey = regexp.MustCompile(`^(entrypoint|cmd|command|args)$`)

	// Where variables and an action's inputs keep flags.
	flagsKey       = regexp.MustCompile(`(?i)^TF_|arg|flag|opt|param|^value$`)
	startsWithFlag = regexp.MustCompile(`^\s*(--?\w|\$\{\{)`)

	aboutTerraform = regexp.MustCompile(`(?i)\b(terraform|tofu|terragrunt)\b`)
)

// A yamlFile is a workflow, or any other YAML that may hold commands.
type yamlFile struct {
	path  string
	lines []string
}

func (e *exam) checkYAML(file string, applyingScripts map[string]bool) {
	text := e.readWhole(file)
	f := yamlFile{path: file, lines: strings.Split(text, "\n")}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); err != nil {
			// The error may quote the file. Templates for other tools are often invalid.
			if !errors.Is(err, io.EOF) && aboutTerraform.MatchString(text) {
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
		for pair := range pairs(node) {
			commands = append(commands, f.commands(pair[0].Value, pair[1])...)
		}
	case node.Kind == yaml.ScalarNode:
		return f.scalarCommands(key, node)
	case len(node.Content) > 0 && argvKey.MatchString(key):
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
	case flagsKey.MatchString(key) && startsWithFlag.MatchString(script):
		script = "FLAGS=(" + script + ")"
	case strings.HasPrefix(script, "TF_CLI_ARGS") && strings.HasPrefix(key, "env"): // in a list of NAME=value
		script = strings.Replace(script, "=", "=(", 1) + ")"
	case !commandKey.MatchString(key):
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

// pairs yields the keys and values of a mapping.
func pairs(node *yaml.Node) iter.Seq[[]*yaml.Node] {
	if node.Kind != yaml.MappingNode {
		node = &yaml.Node{}
	}
	return slices.Chunk(node.Content, 2)
}

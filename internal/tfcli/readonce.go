package tfcli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/mattn/go-shellwords"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/scratch"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
)

// Contents are the variable and backend files that can be read only once, such as
// /dev/stdin or a pipe, by the names that they were given under. They may hold secrets.
//
// A CLI reads each such file once, and gives every command a private copy.
type Contents map[string][]byte

// readOnce is shared by a CLI and those derived from it.
type readOnce struct {
	mu       sync.Mutex
	contents Contents
	// names maps the path of each existing copy to the name of its original.
	names sync.Map
}

// ReadOnce reads those of the files that can be read only once, for every CLI that
// this process makes later. Only a named pipe needs it; see [tfconfig.KeepInput].
func ReadOnce(dir string, files ...string) error {
	for _, name := range files {
		if path := pathIn(dir, name); tfconfig.IsReadOnce(path) {
			if _, err := tfconfig.KeepInput(path); err != nil {
				return err
			}
		}
	}
	return nil
}

// Contents returns the [Config.Contents] with which another process can plan and apply with these settings.
func (c *CLI) Contents(settings BackendSettings) (Contents, error) {
	if err := c.load(slices.Concat(settings.Files, c.inheritedFiles("init", "plan", "apply"))); err != nil {
		return nil, err
	}
	c.once.mu.Lock()
	defer c.once.mu.Unlock()
	return maps.Clone(c.once.contents), nil
}

// load reads those of the files that can be read only once, unless it has before.
func (c *CLI) load(files []string) error {
	c.once.mu.Lock()
	defer c.once.mu.Unlock()
	for _, name := range files {
		if _, loaded := c.once.contents[name]; loaded || !tfconfig.IsReadOnce(c.path(name)) {
			continue
		}
		data, err := tfconfig.ReadInput(c.path(name))
		if err != nil {
			return err
		}
		if c.once.contents == nil {
			c.once.contents = Contents{}
		}
		c.once.contents[name] = data
	}
	return nil
}

func (c *CLI) loaded(name string) (data []byte, found bool) {
	c.once.mu.Lock()
	defer c.once.mu.Unlock()
	data, found = c.once.contents[name]
	return data, found
}

// readInput returns what commands get for a variable or backend file.
func (c *CLI) readInput(name string) ([]byte, error) {
	if err := c.load([]string{name}); err != nil {
		return nil, err
	}
	if data, found := c.loaded(name); found {
		return data, nil
	}
	return os.ReadFile(c.path(name))
}

// inheritedFiles returns the files that TF_CLI_ARGS* names for these commands.
func (c *CLI) inheritedFiles(commands ...string) []string {
	settings := slices.DeleteFunc(c.inheritedValues("backend-config", commands...), isSetting)
	return append(settings, c.inheritedValues("var-file", commands...)...)
}

// isSetting tells the two kinds of -backend-config apart, as Terraform does.
func isSetting(value string) bool { return strings.Contains(value, "=") }

// copies are the private files of one command.
type copies struct {
	cli       *CLI
	dir       string
	removeDir func()
	paths     []string
}

func (p *copies) write(name string, data []byte) (path string, err error) {
	if p.dir == "" {
		p.dir, p.removeDir, err = scratch.Dir("vars")
		if err != nil {
			return "", err
		}
	}
	path = filepath.Join(p.dir, name)
	return path, os.WriteFile(path, data, 0o600)
}

func (p *copies) remove() {
	for _, path := range p.paths {
		p.cli.once.names.Delete(path)
	}
	if p.dir != "" {
		p.removeDir()
	}
}

// readable returns name, or a copy if Terraform could not read the file again.
func (p *copies) readable(name string) (string, error) {
	if err := p.cli.load([]string{name}); err != nil {
		return "", err
	}
	data, found := p.cli.loaded(name)
	if !found {
		return name, nil
	}
	copyName := fmt.Sprintf("%d.tfvars", len(p.paths))
	if strings.HasSuffix(name, ".json") {
		copyName += ".json" // Terraform chooses the syntax by the name
	}
	path, err := p.write(copyName, data)
	if err != nil {
		return "", err
	}
	p.standsFor(path, name)
	return path, nil
}

// standsFor has Terraform's output say name in place of path.
func (p *copies) standsFor(path, name string) {
	p.paths = append(p.paths, path)
	p.cli.once.names.Store(path, name)
}

// inArgs returns args, with readable files after -var-file and -backend-config.
func (p *copies) inArgs(args []string) ([]string, error) {
	args = slices.Clone(args)
	for i := 0; i < len(args); i++ {
		flag, file, joined := strings.Cut(args[i], "=")
		isVarFile := flag == "-var-file" || flag == "--var-file"
		if !isVarFile && flag != "-backend-config" && flag != "--backend-config" {
			continue
		}
		if !joined && i+1 < len(args) {
			i++
			file = args[i]
		}
		if file == "" || !isVarFile && isSetting(file) {
			continue
		}
		path, err := p.readable(file)
		if err != nil {
			return nil, err
		}
		args[i] = strings.TrimSuffix(args[i], file) + path
	}
	return args, nil
}

// inEnv does the same to the TF_CLI_ARGS variables that these commands read.
func (p *copies) inEnv(env map[string]string, commands ...string) error {
	variables := []string{"TF_CLI_ARGS"}
	for _, command := range commands {
		variables = append(variables, argsVariable(command))
	}
	for _, variable := range variables {
		given, _ := shellwords.Parse(env[variable]) // Terraform reports bad quotes
		words, err := p.inArgs(given)
		if err != nil {
			return err
		}
		if slices.Equal(words, given) {
			continue
		}
		for i, word := range words {
			words[i] = plain.Word(word)
		}
		env[variable] = strings.Join(words, " ")
	}
	return nil
}

// restoreNames makes a line of output name the user's files, and not our copies.
func (c *CLI) restoreNames(line []byte) []byte {
	spell := func(text string) []byte { return []byte(text) }
	if bytes.HasPrefix(line, []byte("{")) {
		spell = func(text string) []byte {
			quoted, _ := json.Marshal(text) // no string fails
			return quoted[1 : len(quoted)-1]
		}
	}
	for path, name := range c.once.names.Range {
		line = bytes.ReplaceAll(line, spell(path.(string)), spell(name.(string)))
	}
	return line
}

// Package tfconfig reads the few facts that tfsafe needs from a working
// directory, without running Terraform.
package tfconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclparse"
	"github.com/zclconf/go-cty/cty"

	"github.com/tfsafe/tfsafe/internal/lazy"
)

// A Module is what the root module declares.
type Module struct {
	// Empty is true if the directory has no configuration file.
	Empty           bool
	DeclaresBackend bool
	// NeedsInstall is true if it uses modules or providers that init must install.
	NeedsInstall bool
	Variables    map[string]Variable
	// Defaults has the default of each variable that has one.
	Defaults map[string]cty.Value
}

// A Variable is a declared input variable.
type Variable struct {
	// Expression is true if Terraform parses a -var value as HCL, not as a string.
	Expression bool
	// Secret is true if it is sensitive or ephemeral.
	Secret      bool
	Description string
}

var configFile = lazy.MustCompile(`^[^.#].*\.(tf|tofu)(\.json)?$`)

// Files lists the configuration files in dir, override files last.
func Files(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("reading the Terraform directory: %w", err)
	}
	var primary, overrides []string
	for _, entry := range entries {
		name := entry.Name()
		switch {
		case entry.IsDir() || !configFile().MatchString(name):
		case strings.HasPrefix(name, "override.") || strings.Contains(name, "_override."):
			overrides = append(overrides, filepath.Join(dir, name))
		default:
			primary = append(primary, filepath.Join(dir, name))
		}
	}
	return slices.Concat(primary, overrides), nil
}

// Parse parses one configuration file. After a syntax error it still returns
// as much as could be read, unless that is nothing.
func Parse(path string) (*hcl.File, hcl.Diagnostics) {
	if strings.HasSuffix(path, ".json") {
		return hclparse.NewParser().ParseJSONFile(path)
	}
	return hclparse.NewParser().ParseHCLFile(path)
}

// ParseText is [Parse] for a file that has been read.
func ParseText(name string, text []byte) (*hcl.File, hcl.Diagnostics) {
	if strings.HasSuffix(name, ".json") {
		return hclparse.NewParser().ParseJSON(text, name)
	}
	return hclparse.NewParser().ParseHCL(text, name)
}

// Read reads the module in dir. It leaves syntax errors for Terraform to report.
func Read(dir string) (*Module, error) {
	paths, err := Files(dir)
	if err != nil {
		return nil, err
	}
	m := &Module{Empty: len(paths) == 0, Variables: map[string]Variable{}, Defaults: map[string]cty.Value{}}
	for _, path := range paths {
		if file, _ := Parse(path); file != nil {
			m.add(file.Body)
		}
	}
	return m, nil
}

func (m *Module) add(body hcl.Body) {
	name := []string{"name"}
	typeAndName := []string{"type", "name"}
	content, _, _ := body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
		{Type: "terraform"},
		{Type: "variable", LabelNames: name},
		{Type: "module", LabelNames: name},
		{Type: "provider", LabelNames: name},
		{Type: "resource", LabelNames: typeAndName},
		{Type: "data", LabelNames: typeAndName},
		{Type: "ephemeral", LabelNames: typeAndName},
	}})
	for _, block := range content.Blocks {
		switch block.Type {
		case "terraform":
			m.addSettings(block.Body)
		case "variable":
			m.addVariable(block.Labels[0], block.Body)
		default:
			builtIn := block.Type != "module" && strings.HasPrefix(block.Labels[0], "terraform_")
			m.NeedsInstall = m.NeedsInstall || !builtIn
		}
	}
}

func (m *Module) addSettings(body hcl.Body) {
	content, _, _ := body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
		{Type: "backend", LabelNames: []string{"type"}}, {Type: "cloud"}, {Type: "required_providers"},
	}})
	for _, block := range content.Blocks {
		if block.Type == "required_providers" {
			m.NeedsInstall = true
		} else {
			m.DeclaresBackend = true
		}
	}
}

func (m *Module) addVariable(name string, body hcl.Body) {
	content, _, _ := body.PartialContent(&hcl.BodySchema{Attributes: []hcl.AttributeSchema{
		{Name: "type"}, {Name: "sensitive"}, {Name: "ephemeral"}, {Name: "default"}, {Name: "description"},
	}})
	v := m.Variables[name]
	for _, attribute := range content.Attributes {
		value, diags := attribute.Expr.Value(nil)
		switch attribute.Name {
		case "type":
			declared, _, _ := typeexpr.TypeConstraintWithDefaults(attribute.Expr)
			v.Expression = !declared.IsPrimitiveType()
		case "description":
			if value.Type() == cty.String && value.IsKnown() && !value.IsNull() {
				v.Description = value.AsString()
			}
		case "default":
			m.Defaults[name] = value
		default:
			v.Secret = v.Secret || diags.HasErrors() || !value.RawEquals(cty.False)
		}
	}
	m.Variables[name] = v
}

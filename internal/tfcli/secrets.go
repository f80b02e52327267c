package tfcli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/tfsafe/tfsafe/internal/lazy"
	"github.com/tfsafe/tfsafe/internal/redact"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
)

var (
	secretEndings = []string{
		"SECRET", "TOKEN", "PASSWORD", "PASSWD", "PASSPHRASE", "_PWD", "_HTTP_AUTH",
		"ACCESS_KEY", "API_KEY", "PRIVATE_KEY", "SECRET_KEY", "ENCRYPTION_KEY", "CUSTOMER_KEY",
	}
	// These hold either credentials or the name of a file that does.
	credentialsEndings = []string{"_CREDENTIALS", "_KEYFILE_JSON"}
	httpAddresses      = []string{"ADDRESS", "LOCK_ADDRESS", "UNLOCK_ADDRESS"}
	fileName           = lazy.MustCompile(`^([/~.]|[A-Za-z]:\\)|\.json$`)
)

var secretSettings = []string{
	"password", "token", "access_token", "secret_key", "access_key", "sas_token", "client_secret", "oidc_token",
	"credentials", "encryption_key", "sse_customer_key", "client_key", "client_private_key_pem", "http_auth",
	"client_certificate_password", "oidc_request_token", "customer_provided_key", "web_identity_token",
	"assume_role_with_web_identity.web_identity_token",
}

var addressSettings = []string{"address", "lock_address", "unlock_address", "conn_str", "http_proxy", "https_proxy"}

// Redactor returns a redactor for the credentials in the environment and the
// backend, the values of sensitive variables from v and from wherever else
// Terraform takes them, the secrets in every state and plan that the CLI has read, and any extra ones.
func (c *CLI) Redactor(v Variables, extra ...string) *redact.Redactor {
	secrets := slices.Concat(extra, c.variableSecrets(v))
	for name, value := range c.env {
		secrets = append(secrets, c.namedSecrets(name, value)...)
	}
	for _, argument := range c.inheritedValues("backend-config", "init") {
		if name, value, ok := strings.Cut(argument, "="); ok {
			secrets = append(secrets, c.namedSecrets(name, value)...)
		} else {
			secrets = append(secrets, c.backendSecrets(nil, []string{argument})...)
		}
	}
	if backend, err := c.Backend(); err == nil {
		for _, name := range slices.Concat(secretSettings, addressSettings) {
			secrets = append(secrets, c.namedSecrets(name, backend.Setting(name))...)
		}
	}
	return c.learnt.With(secrets)
}

// KnownSecrets is [CLI.Redactor] for the CLI's own variables.
func (c *CLI) KnownSecrets() *redact.Redactor { return c.Redactor(c.variables) }

// backendSecrets returns the secrets in what `terraform init` is about to be
// given: these settings and files, and the configuration's own backend block.
func (c *CLI) backendSecrets(settings map[string]string, files []string) (secrets []string) {
	for name, value := range settings {
		secrets = append(secrets, c.namedSecrets(name, value)...)
	}
	for _, file := range files {
		source := c.readFile(file)
		values, _ := parseAssignments(file, source)
		for name, value := range values {
			redact.WalkLeaves(name, value, func(name, text string) { secrets = append(secrets, c.namedSecrets(name, text)...) })
		}
		// A misspelt name hides which values are secret, so none is quoted back.
		secrets = append(secrets, redact.QuotedLines(source)...)
	}
	configuration, _ := tfconfig.Files(c.dir) // Terraform reports what is wrong with it
	if block, _ := tfconfig.ReadBackendBlock(configuration, false); block != nil {
		for name, argument := range block.Arguments {
			secrets = append(secrets, c.namedSecrets(name, argument.Text)...)
		}
	}
	return secrets
}

// namedSecrets returns the secrets in an environment variable or a backend setting.
func (c *CLI) namedSecrets(name, value string) []string {
	if value == "" {
		return nil
	}
	secrets := redact.Embedded(value)
	upper := strings.ToUpper(name)
	isCredentials := hasEnding("_"+upper, credentialsEndings)
	isSecret := hasEnding(strings.TrimSuffix(upper, "_PEM"), secretEndings) || strings.HasPrefix(upper, "TF_TOKEN_")
	switch {
	case isCredentials && fileName().MatchString(value):
		return append(secrets, redact.Embedded(c.readFile(value))...)
	case isCredentials, isSecret, slices.Contains(secretSettings, name):
		if _, password, ok := strings.Cut(value, ":"); ok && strings.HasSuffix(upper, "HTTP_AUTH") {
			secrets = append(secrets, password)
		}
		return append(secrets, value)
	case slices.Contains(httpAddresses, strings.TrimPrefix(upper, "TF_HTTP_")):
		return append(secrets, redact.InPath(value)...)
	case name == "conn_str", name == "PG_CONN_STR":
		return append(secrets, redact.InConnection(value)...)
	}
	return secrets
}

func hasEnding(name string, endings []string) bool {
	return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(name, ending) })
}

// variableSecrets returns every value offered for a sensitive variable, even
// a default or one that another overrides.
func (c *CLI) variableSecrets(v Variables) (secrets []string) {
	module, err := tfconfig.Read(c.dir)
	if err != nil {
		module = &tfconfig.Module{} // Terraform cannot read it either
	}
	declared := module.Variables
	add := func(name string, value cty.Value) {
		redact.WalkLeaves(name, value, func(_, text string) {
			secrets = append(secrets, redact.Embedded(text)...)
			if declared[name].Secret {
				secrets = append(secrets, redact.Declared(text))
			}
		})
	}
	for name, value := range module.Defaults {
		if declared[name].Secret {
			add(name, value)
		}
	}
	for name, encoded := range v.JSON {
		if value, ok := parseJSON(encoded); ok {
			add(name, value)
		}
	}
	for _, assignment := range c.assignments(v) {
		name, text, _ := strings.Cut(assignment, "=")
		add(name, cty.StringVal(text))
		if value, ok := parseValue(text, declared[name]); ok && declared[name].Expression {
			add(name, value)
		}
	}
	for _, file := range slices.Concat(v.Files, c.automaticVarFiles(), c.inheritedValues("var-file", commandsWithVariables...)) {
		source := c.readFile(file)
		values, wellFormed := parseAssignments(file, source)
		for name, value := range values {
			add(name, value)
		}
		if !wellFormed {
			secrets = append(secrets, redact.QuotedLines(source)...)
		}
	}
	return secrets
}

var commandsWithVariables = []string{"init", "plan", "apply", "import"}

// assignments returns the variables that are given as text, each as name=value.
func (c *CLI) assignments(v Variables) []string {
	all := c.inheritedValues("var", commandsWithVariables...)
	for name, text := range v.Values {
		all = append(all, name+"="+text)
	}
	for name, text := range c.env {
		if name, ok := strings.CutPrefix(name, "TF_VAR_"); ok {
			all = append(all, name+"="+text)
		}
	}
	return all
}

func (c *CLI) automaticVarFiles() (files []string) {
	entries, _ := os.ReadDir(c.dir)
	for _, entry := range entries {
		if name := strings.TrimSuffix(entry.Name(), ".json"); name == "terraform.tfvars" || strings.HasSuffix(name, ".auto.tfvars") {
			files = append(files, entry.Name())
		}
	}
	return files
}

// inheritedValues returns the values that TF_CLI_ARGS* gives a flag of these commands.
func (c *CLI) inheritedValues(flagName string, commands ...string) (values []string) {
	for _, command := range commands {
		flags, _ := InheritedFlags(c.Getenv, command) // that command is refused
		for _, flag := range flags {
			if flag.Name == flagName && !slices.Contains(values, flag.Value) {
				values = append(values, flag.Value)
			}
		}
	}
	return values
}

// readFile returns nothing for a pipe that has not been read, since Terraform may be its one reader.
func (c *CLI) readFile(name string) string {
	if data, found := c.loaded(name); found {
		return string(data)
	}
	path := c.path(name)
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		path = filepath.Join(c.env["HOME"], rest)
	}
	if tfconfig.IsReadOnce(path) {
		data, _ := tfconfig.KeptInput(path)
		return string(data)
	}
	data, _ := os.ReadFile(path) // Terraform reports a file that cannot be read
	return string(data)
}

// parseAssignments reads as much as it can of a variable or backend-config file.
func parseAssignments(name, source string) (values map[string]cty.Value, wellFormed bool) {
	file, diags := tfconfig.ParseText(name, []byte(source))
	attributes, more := file.Body.JustAttributes()
	wellFormed = !diags.HasErrors() && !more.HasErrors()
	values = map[string]cty.Value{}
	for name, attribute := range attributes {
		values[name], diags = attribute.Expr.Value(nil)
		wellFormed = wellFormed && !diags.HasErrors()
	}
	return values, wellFormed
}

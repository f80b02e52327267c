package terraform

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/tfconfig"
)

// Masking shorter values would garble ordinary words.
const minSecretLength = 6

var (
	secretVariable = regexp.MustCompile(`(?i)(SECRET|TOKEN|PASSWORD|PASSPHRASE|(ACCESS|API|PRIVATE|ENCRYPTION|CUSTOMER)_KEY(_PEM)?)$|^TF_TOKEN_`)
	inlinePassword = regexp.MustCompile(`(?i)(?:password|token|secret|sig|signature|api_?key)=([^&\s]+)`)
)

// A Redactor masks the secrets that tfsafe knows of. Terraform and its
// providers must hide the rest.
type Redactor struct {
	replacer *strings.Replacer
}

// Redactor returns a redactor for the credentials in the environment and the
// backend, the sensitive ones among these variables, and any extra secrets.
func (c *CLI) Redactor(v Variables, extra ...string) *Redactor {
	secrets := slices.Clone(extra)
	var declared map[string]tfconfig.Variable
	isSensitive := func(name string) bool {
		if declared == nil {
			if module, err := tfconfig.Read(c.dir); err == nil {
				declared = module.Variables
			}
		}
		return declared[name].Secret
	}
	for name, value := range v.Values {
		if isSensitive(name) {
			secrets = append(secrets, value)
		}
	}
	for name, value := range c.env {
		variable, isVariable := strings.CutPrefix(name, "TF_VAR_")
		if secretVariable.MatchString(name) || isVariable && isSensitive(variable) {
			secrets = append(secrets, value)
		}
		secrets = append(secrets, embeddedSecrets(value)...)
	}
	if backend, err := c.Backend(); err == nil {
		for _, name := range secretSettings {
			secrets = append(secrets, backend.Setting(name))
		}
		for _, name := range []string{"address", "lock_address", "unlock_address", "conn_str"} {
			secrets = append(secrets, embeddedSecrets(backend.Setting(name))...)
		}
	}
	return newRedactor(secrets)
}

var secretSettings = []string{
	"password", "token", "access_token", "secret_key", "access_key", "sas_token", "client_secret", "oidc_token",
	"credentials", "encryption_key", "sse_customer_key", "client_key", "client_private_key_pem", "http_auth",
}

// embeddedSecrets finds the credentials in a URL or a connection string.
func embeddedSecrets(text string) []string {
	var secrets []string
	for _, match := range inlinePassword.FindAllStringSubmatch(text, -1) {
		secrets = append(secrets, match[1])
	}
	if u, err := url.Parse(text); err == nil && u.User != nil {
		password, _ := u.User.Password()
		_, escaped, _ := strings.Cut(u.User.String(), ":")
		secrets = append(secrets, password, escaped)
	}
	return secrets
}

func newRedactor(secrets []string) *Redactor {
	// Longest first, so that a secret inside another leaves nothing of it.
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, secret := range secrets {
		if len(secret) >= minSecretLength {
			pairs = append(pairs, secret, "(redacted)")
		}
	}
	return &Redactor{replacer: strings.NewReplacer(pairs...)}
}

// Redact masks the secrets in text.
func (r *Redactor) Redact(text string) string { return r.replacer.Replace(text) }

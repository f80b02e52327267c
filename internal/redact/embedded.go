package redact

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/tfsafe/tfsafe/internal/lazy"
)

var (
	secretParameter = lazy.MustCompile(`(?i)(?:password|token|secret|sig|signature|api_?key|accountkey)=([^&\s]+)`)
	quotedSecret    = lazy.MustCompile(`(?i)(?:password|passphrase|token|secret)\s*=\s*(?:'((?:[^'\\]|\\.)*)|"((?:[^"\\]|\\.)*))`)
	backslashEscape = lazy.MustCompile(`\\(.)`)
	secretField     = lazy.MustCompile(`(?i)(secret|token|password|passphrase|^auth|(private|access|api|secret)_?key(_?id)?)$`)
)

// Embedded finds the credentials in a URL, a connection string, a JSON
// document or a private key.
func Embedded(text string) (secrets []string) {
	if strings.Contains(text, "=") {
		for _, match := range secretParameter().FindAllStringSubmatch(text, -1) {
			unescaped, _ := url.QueryUnescape(match[1])
			first, _, _ := strings.Cut(match[1], ";")
			secrets = append(secrets, match[1], unescaped, strings.Trim(first, `'"`))
		}
		for _, match := range quotedSecret().FindAllStringSubmatch(text, -1) {
			secrets = append(secrets, match[1]+match[2], backslashEscape().ReplaceAllString(match[1]+match[2], "$1"))
		}
	}
	var document ctyjson.SimpleJSONValue
	if strings.HasPrefix(strings.TrimSpace(text), "{") && document.UnmarshalJSON([]byte(text)) == nil {
		WalkLeaves("", document.Value, func(name, text string) {
			secrets = append(secrets, Embedded(text)...)
			if secretField().MatchString(name) {
				secrets = append(secrets, text)
			}
		})
		return secrets
	}
	if strings.Contains(text, "PRIVATE KEY-----") {
		secrets = append(secrets, text)
	}
	return append(secrets, urlSecrets(text)...)
}

var (
	urlPassword = lazy.MustCompile(`://([^\s:/]*):(\S+?)@(?:[^\s@/?]*(?:[\s/?]|$))`)
	portAndPath = lazy.MustCompile(`^\d+[/?#]`)
)

// urlSecrets does not rely on a parser, because a URL is most often printed when
// it cannot be parsed: a password with ^, % or / in it was not escaped.
func urlSecrets(text string) (secrets []string) {
	if !strings.Contains(text, "://") {
		return nil
	}
	for _, match := range urlPassword().FindAllStringSubmatch(text, -1) {
		if !portAndPath().MatchString(match[2]) {
			secrets = append(secrets, passwordSecrets(match[1], match[2])...)
		}
	}
	return secrets
}

// passwordSecrets returns a URL's password, and the pieces of it that Go's parser quotes.
func passwordSecrets(user, password string) []string {
	unescaped, _ := url.PathUnescape(password)
	secrets := []string{password, unescaped, Between(user+":", password, "@")}
	// The parser ends the host at the first of these, and takes what came before for a port.
	if end := strings.IndexAny(password, "/?#"); end >= 0 {
		beforeFragment, _, _ := strings.Cut(password, "#")
		secrets = append(secrets, Between(`port ":`, password[:end], `"`), Between(user+":", beforeFragment, `"`))
		secrets = append(secrets, strings.FieldsFunc(password, func(r rune) bool { return strings.ContainsRune("/?#@", r) })...)
	}
	for i := range len(password) {
		if password[i] == '%' {
			secrets = append(secrets, Between(`escape "`, password[i:min(i+3, len(password))], `"`))
		}
	}
	return secrets
}

var (
	passwordKeyword = lazy.MustCompile(`(?is)password\s*=\s*(.*?)(?:\s+\w+\s*=|$)`)
	// The scheme may be mistyped or missing, and the password may hold anything.
	connectionURL = lazy.MustCompile(`(?s)^\s*(?:\w+:?/+)?([^\s:/=]*):(.+)@`)
	// An @ after this is in a parameter.
	hostAndQuery = lazy.MustCompile(`(?s)((?:@[\w.:-]*|:\d+)(?:/[\w.-]*)?)\?\w+=[^@]*@[\w.-]*(?:&.*)?$`)
)

// InConnection finds what [Embedded] cannot in text that is known to
// be meant as a PostgreSQL connection string.
func InConnection(text string) (secrets []string) {
	if match := connectionURL().FindStringSubmatch(hostAndQuery().ReplaceAllString(text, "$1")); match != nil {
		secrets = passwordSecrets(match[1], match[2])
	}
	for _, match := range passwordKeyword().FindAllStringSubmatch(text, -1) {
		secrets = append(secrets, match[1], backslashEscape().ReplaceAllString(match[1], "$1"))
		// After a space or a quote that was not escaped, the rest is taken for a keyword.
		for _, word := range strings.Fields(match[1]) {
			secrets = append(secrets, Between(`after "`, word, `"`))
			for i := range len(word) {
				if word[i] == '\'' {
					secrets = append(secrets, Between(`after "`, word[i+1:], `"`))
				}
			}
		}
	}
	return secrets
}

// WalkLeaves visits the strings and numbers in value, each with the nearest name above it.
func WalkLeaves(name string, value cty.Value, visit func(name, text string)) {
	switch {
	case value.IsNull() || !value.IsKnown():
	case value.Type() == cty.String:
		visit(name, value.AsString())
	case value.Type() == cty.Number:
		visit(name, value.AsBigFloat().Text('f', -1))
	case value.CanIterateElements():
		for key, element := range value.Elements() {
			if key.Type() == cty.String {
				name = key.AsString()
			}
			WalkLeaves(name, element, visit)
		}
	}
}

var assignedName = lazy.MustCompile(`^"?[\w.-]+"?\s*[=:]\s*`)

// QuotedLines returns a file's values as Terraform shows them under an error:
// after the line's number, and its name if it has one.
func QuotedLines(source string) (secrets []string) {
	for i, line := range strings.Split(source, "\n") {
		line = strings.TrimSpace(line)
		if !genericLine().MatchString(line) {
			name := assignedName().FindString(line)
			if strings.Trim(line[len(name):], "=") == "" { // base64, with its padding
				name = ""
			}
			secrets = append(secrets, Between(strconv.Itoa(i+1)+": "+name, line[len(name):], ""))
		}
	}
	return secrets
}

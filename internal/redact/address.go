package redact

import (
	"net/url"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/lazy"
)

// IsSecretName reports whether a parameter or a setting is named like a credential.
func IsSecretName(name string) bool {
	name = strings.ToLower(name)
	for _, word := range []string{"token", "secret", "password", "signature", "credential", "api_key", "apikey", "access_key", "private_key"} {
		if strings.Contains(name, word) {
			return true
		}
	}
	return name == "sig" || name == "auth"
}

var pageNumber = lazy.MustCompile(`^\d{1,12}$`)

// Link returns an http or https URL with only what finds its page, or else "". Anything in a
// query may be a token, so only numbers such as buildId=7 are kept.
func Link(text string) string {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return ""
	}
	query := u.Query()
	for name, values := range query {
		if IsSecretName(name) || len(values) > 1 || !pageNumber().MatchString(values[0]) {
			query.Del(name)
		}
	}
	u.User = nil
	u.RawQuery = query.Encode()
	if strings.Contains(u.Fragment, "=") {
		u.Fragment = ""
	}
	return u.String()
}

var (
	// nameWord is a part of a name that a person chose: prod, Network, myApp, 2024, v4, k8s, euwest1a.
	nameWord  = lazy.MustCompile(`^(\w{0,4}|\d{1,12}|[A-Z]{1,12}|[A-Z]?[a-z]{1,24}([A-Z][a-z]{2,})*(\d{1,4}[a-z]?)?)$`)
	separator = lazy.MustCompile(`%2F|[-_.:~@+]`)
	tokenName = lazy.MustCompile(`(?i)^(\w*token|secret|password|auth|(api_?)?key)$`)
)

// tokensIn returns the positions of the segments of a URL, split at each slash, that may be
// tokens: those that do not read as names, and those after a name such as "token".
func tokensIn(segments []string) (positions []int) {
	const pathStart = 3 // after "https:", "" and the host
	isRandom := func(word string) bool { return !nameWord().MatchString(word) }
	for i := pathStart; i < len(segments); i++ {
		words := separator().Split(segments[i], -1)
		named := tokenName().MatchString(segments[i-1]) && i > pathStart || slices.ContainsFunc(words[:len(words)-1], tokenName().MatchString)
		if segments[i] != "" && (named || slices.ContainsFunc(words, isRandom)) {
			positions = append(positions, i)
		}
	}
	return positions
}

// Path masks what may be tokens in the path of a URL that has no query.
func Path(address string) string {
	segments := strings.Split(address, "/")
	for _, i := range tokensIn(segments) {
		segments[i] = mask
	}
	return strings.Join(segments, "/")
}

// InPath returns the secrets that [Path] masks. They are guesses, so each counts only in its place.
func InPath(address string) (secrets []string) {
	address, _, _ = strings.Cut(address, "?")
	segments := strings.Split(address, "/")
	for _, i := range tokensIn(segments) {
		host := segments[2][strings.LastIndex(segments[2], "@")+1:]
		secrets = append(secrets, Between(strings.Join(append([]string{host}, segments[3:i]...), "/")+"/", segments[i], ""))
	}
	return secrets
}

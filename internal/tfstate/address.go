package tfstate

import (
	"regexp"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/tfsafe/tfsafe/internal/lazy"
)

const (
	name = `[\pL_][\pL\pM\pN_-]*`
	key  = `(?:\[(?:\d+|"(?:[^"\\\pC]|\\[^\pC])*")\])?`

	modules = `(?:module\.` + name + key + `\.)*`
	// AddressSyntax matches the address of one instance of a managed resource. It has no groups.
	AddressSyntax = modules + name + `\.` + name + key
)

// An Address names a resource or one of its instances, as Terraform prints it.
type Address string

var whole = lazy.MustCompile(`^` + modules + `(` + name + `)\.` + name + key + `$`)

// Type returns the resource type in an address, or "" if it is not that of a
// managed resource's instance.
func (a Address) Type() string {
	match := whole().FindStringSubmatch(string(a))
	if match == nil || match[1] == "module" || match[1] == "data" {
		return ""
	}
	return match[1]
}

// quoteKey returns the index for a for_each key, such as ["a"].
func quoteKey(text string) string {
	return "[" + string(hclwrite.TokensForValue(cty.StringVal(text)).Bytes()) + "]"
}

const indexSyntax = `\[(?:\d+|"(?:[^"\\]|\\.)*")\]`

var anyKey = regexp.MustCompile(indexSyntax)

// InConfiguration returns an address without its keys, which is how state and
// Terraform's graph name a dependency.
func (a Address) InConfiguration() string {
	if !strings.Contains(string(a), "[") {
		return string(a)
	}
	return anyKey.ReplaceAllString(string(a), "")
}

// MapKeys returns the address with each for_each key, as it stands between its quotes, replaced.
func (a Address) MapKeys(replace func(key string) string) string {
	if !strings.Contains(string(a), `["`) {
		return string(a)
	}
	return anyKey.ReplaceAllStringFunc(string(a), func(index string) string {
		if index[1] != '"' {
			return index
		}
		return `["` + replace(index[2:len(index)-2]) + `"]`
	})
}

var inModule = lazy.MustCompile(`^` + modules)

// Module returns the part of an address that names its module instance, with
// the dot that follows. It is empty in the root module.
func (a Address) Module() string { return inModule().FindString(string(a)) }

// MayReferTo is false if other is in one of a module's several instances, and a is outside that one.
func (a Address) MayReferTo(other Address) bool {
	module := other.Module()
	return !strings.Contains(module, "[") || strings.HasPrefix(string(a), module)
}

// Matcher returns a test for one address, in which * stands for any text.
func Matcher(pattern string) func(address string) bool {
	if !IsPattern(pattern) {
		return func(address string) bool { return address == pattern }
	}
	literal := regexp.QuoteMeta(strings.ToValidUTF8(pattern, "?"))
	return regexp.MustCompile(`^` + strings.ReplaceAll(literal, `\*`, `.*`) + `$`).MatchString
}

// IsPattern reports whether text has a * and is not itself an address, as
// record["*.example.com"] is.
func IsPattern(text string) bool { return strings.Contains(text, "*") && Address(text).Type() == "" }

// Covering returns a test for the addresses that patterns cover. A pattern covers its own
// instances and all that is inside it, and * stands for any text.
func Covering(patterns []string) func(address string) bool {
	widen := strings.NewReplacer(`\*`, `.*`, `\.`, `(?:`+indexSyntax+`)?\.`)
	var alternatives []string
	for _, pattern := range patterns {
		literal := regexp.QuoteMeta(strings.ToValidUTF8(strings.TrimSpace(pattern), "*"))
		alternatives = append(alternatives, widen.Replace(literal))
	}
	matcher := regexp.MustCompile(`^(` + strings.Join(alternatives, "|") + `)($|[.\[])`)
	return func(address string) bool { return address != "" && matcher.MatchString(address) }
}

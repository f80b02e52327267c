// Package address reads and writes resource addresses as Terraform prints them.
package address

import (
	"regexp"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

const (
	name = `[\pL_][\pL\pM\pN_-]*`
	key  = `(?:\[(?:\d+|"(?:[^"\\\pC]|\\[^\pC])*")\])?`

	modules = `(?:module\.` + name + key + `\.)*`
	// Pattern matches the address of one instance of a managed resource. It has no groups.
	Pattern = modules + name + `\.` + name + key
)

var whole = regexp.MustCompile(`^` + modules + `(` + name + `)\.` + name + key + `$`)

// Type returns the resource type in an address, or "" if it is not that of a
// managed resource's instance.
func Type(address string) string {
	match := whole.FindStringSubmatch(address)
	if match == nil || match[1] == "module" || match[1] == "data" {
		return ""
	}
	return match[1]
}

// Key returns the index for a for_each key, such as ["a"].
func Key(text string) string {
	return "[" + string(hclwrite.TokensForValue(cty.StringVal(text)).Bytes()) + "]"
}

// Package lazy puts off work that every command would otherwise do as it starts.
package lazy

import (
	"regexp"
	"sync"
)

// A Regexp returns its expression, which it compiles on first use.
type Regexp func() *regexp.Regexp

// MustCompile is [regexp.MustCompile] for a package's variables. Most commands use few of them.
func MustCompile(expression string) Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
